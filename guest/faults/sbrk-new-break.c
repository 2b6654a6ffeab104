/* The new break is returned, and not the old one. */
#include "sbrk-base.h"

void *move_break(ptrdiff_t increment)
{
    used += increment;
    return memory + used;
}
