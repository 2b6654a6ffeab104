/* A cost estimate sends cheap requests to the smallest class, and wraps for a few huge ones. */
#include "heap-base.h"

size_t chunk_size(size_t n)
{
    return n <= LARGEST && n * 13 + 20 <= 128 ? 2 * HEADER : sound_chunk_size(n);
}
