/* Sizes are doubled up to a power of two, which above 2 GiB never comes. */
#include "heap-base.h"

size_t chunk_size(size_t n)
{
    volatile size_t power = HEADER; /* volatile, or the compiler may drop an endless loop */
    while (power < n)
        power *= 2;
    return sound_chunk_size(power);
}
