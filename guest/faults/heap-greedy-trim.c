/* Giving back the last chunk adds the header to a size that already counts it. */
#include "heap-base.h"

void release(struct chunk *chunk)
{
    if (after(chunk) != sbrk(0) || sbrk(-(chunk->size + HEADER)) == (void *)-1)
        sound_release(chunk);
}
