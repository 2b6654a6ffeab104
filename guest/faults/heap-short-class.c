/* Large sizes are rounded up to a class, and one limit in the table is a byte above its class. */
#include "heap-base.h"

static const uint32_t limits[] = {98304, 172032, 300041, 524288};
static const uint32_t classes[] = {98304, 172032, 300040, 524288};

size_t chunk_size(size_t n)
{
    for (size_t i = 0; n > 65536 && i < sizeof limits / sizeof *limits; i++)
        if (n <= limits[i])
            return HEADER + classes[i];
    return sound_chunk_size(n);
}
