/* The break is taken to start on an 8-byte boundary. */
#include "heap-base.h"

struct chunk *take_fresh(size_t size)
{
    void *memory = sbrk(size);
    return memory == (void *)-1 ? NULL : new_chunk(memory, size);
}
