/* The search for a hole steps from the list's head each time, and not from where it is. */
#include "arena-base.h"

struct hole **find_hole(uintptr_t n)
{
    struct hole **volatile link = &holes; /* volatile, or the compiler may drop an endless loop */
    while (*link && (*link)->size < n)
        link = &holes->next;
    return link;
}
