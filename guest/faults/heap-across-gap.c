/* The last hole is extended with sbrk, though someone else may have moved the break. */
#include "heap-base.h"

static struct chunk *heap_end;

struct chunk *take_fresh(size_t size)
{
    struct chunk **last = &holes, *chunk = NULL;
    while (*last && after(*last) != heap_end)
        last = &(*last)->next;
    if (!*last)
        chunk = sound_take_fresh(size);
    else if (sbrk(size - (*last)->size) != (void *)-1)
        chunk = new_chunk(unlink_hole(last), size);
    if (chunk)
        heap_end = after(chunk);
    return chunk;
}
