/* The size is checked after the header has been added, when it has already wrapped. */
#include "heap-base.h"

size_t chunk_size(size_t n)
{
    size_t size = HEADER + round_up(n);
    return size > LARGEST ? 0 : size;
}
