/* A marker for the end of the heap is put at the break, and not below it. */
#include "heap-base.h"

struct chunk *take_fresh(size_t size)
{
    struct chunk *chunk = sound_take_fresh(size);
    if (chunk)
        *(volatile char *)after(chunk) = 0;
    return chunk;
}
