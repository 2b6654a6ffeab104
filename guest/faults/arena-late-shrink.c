/* A block is cut from a hole's end before the hole has been made smaller. */
#include "arena-base.h"

void *take_part(struct hole *hole, uintptr_t n)
{
    void *block = end_of(hole);
    hole->size -= n;
    return block;
}
