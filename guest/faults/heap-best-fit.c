/* Sound: holes are listed by size, so the first that fits is the best. */
#include "heap-base.h"

void release(struct chunk *chunk)
{
    struct chunk **link = &holes;
    while (*link) {
        if (after(chunk) == *link) {
            chunk->size += unlink_hole(link)->size;
        } else if (after(*link) == chunk) {
            (*link)->size += chunk->size;
            chunk = unlink_hole(link);
        } else {
            link = &(*link)->next;
        }
    }
    link = sound_find_hole(chunk->size);
    chunk->next = *link;
    *link = chunk;
}
