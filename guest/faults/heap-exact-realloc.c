/* When realloc grows into a hole that fits exactly, the hole stays on the list. */
#include "heap-base.h"

void swallow(struct chunk *chunk, struct chunk **link, size_t size)
{
    if (chunk->size + (*link)->size == size)
        chunk->size = size;
    else
        sound_swallow(chunk, link, size);
}
