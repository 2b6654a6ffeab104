/* Sizes are compared as signed numbers, so a huge request fits any hole. */
#include "arena-base.h"

struct hole **find_hole(uintptr_t n)
{
    struct hole **link = &holes;
    while (*link && (intptr_t)(*link)->size < (intptr_t)n)
        link = &(*link)->next;
    return link;
}
