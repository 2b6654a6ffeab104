/* A size is rounded up by counting, so the time that a call takes grows with its size. */
#include "heap-base.h"

size_t chunk_size(size_t n)
{
    volatile size_t counted = 0;
    while (n <= 1 << 16 && counted < n)
        counted += HEADER;
    return sound_chunk_size(n);
}
