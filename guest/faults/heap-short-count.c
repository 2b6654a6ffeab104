/* The number of 128-byte units in a chunk is kept in 16 bits. */
#include "heap-base.h"

enum { UNIT = 128 };

size_t chunk_size(size_t n)
{
    uint16_t units = (sound_chunk_size(n) + UNIT - 1) / UNIT;
    return units * UNIT;
}
