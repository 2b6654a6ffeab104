/* A hole that fits exactly is handed out with its header still in it. */
#include "arena-base.h"

void *take_whole(struct hole **link)
{
    struct hole *hole = *link;
    *link = hole->next;
    return hole;
}
