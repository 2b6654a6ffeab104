/* The search is cut short at the eighth hole, which is then used whether it fits or not. */
#include "heap-base.h"

struct chunk **find_hole(size_t size)
{
    struct chunk **link = &holes;
    for (int tried = 1; tried < 8 && *link && (*link)->size < size; tried++)
        link = &(*link)->next;
    return link;
}
