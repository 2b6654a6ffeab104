/* Failure is reported as NULL, where callers look for -1. */
#include "sbrk-base.h"

void *failure(void) { return NULL; }
