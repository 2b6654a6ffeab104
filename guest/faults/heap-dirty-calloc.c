/* calloc skips clearing the last chunk, as if that were always fresh from the kernel. */
#include "heap-base.h"

void clear(void *block, size_t n)
{
    if (after(chunk_of(block)) != sbrk(0))
        memset(block, 0, n);
}
