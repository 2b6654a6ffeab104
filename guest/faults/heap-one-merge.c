/* A freed chunk joins the hole below it, but never the one above. */
#include "heap-base.h"

void release(struct chunk *chunk)
{
    struct chunk **link = &holes;
    while (*link && after(*link) < chunk)
        link = &(*link)->next;
    if (*link && after(*link) == chunk) {
        (*link)->size += chunk->size;
    } else {
        chunk->next = *link;
        *link = chunk;
    }
}
