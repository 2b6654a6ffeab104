/* Only the last chunk is ever reclaimed, so a balanced cycle grows the break for ever. */
#include "heap-base.h"

void release(struct chunk *chunk)
{
    if (after(chunk) == sbrk(0))
        sbrk(-chunk->size);
}
