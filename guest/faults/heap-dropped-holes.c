/* Taking a hole drops all those in front of it from the list. */
#include "heap-base.h"

struct chunk *take_hole(struct chunk **link, size_t size)
{
    struct chunk *hole = *link;
    holes = hole->next;
    return trim(hole, size);
}
