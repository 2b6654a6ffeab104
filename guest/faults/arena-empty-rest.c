/* An exact fit still writes a header for the rest of the hole, which is the next block. */
#include "arena-base.h"

void *take_whole(struct hole **link)
{
    struct hole *hole = *link, *rest = (struct hole *)end_of(hole);
    *rest = (struct hole){hole->next, 0};
    return sound_take_whole(link);
}
