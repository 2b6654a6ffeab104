/* A hole that goes back to the cursor stays on the free list as well. */
#include "arena-base.h"

void retreat(struct hole **highest)
{
    if (end_of(*highest) == (char *)bloc)
        bloc = (uintptr_t)*highest;
}
