/* Holes are merged when they are a page apart, with a live block between them. */
#include "arena-base.h"

bool touches_next(struct hole *hole) { return end_of(hole) + PAGE >= (char *)hole->next; }
