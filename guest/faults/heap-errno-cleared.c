/* Clearing errno after sbrk, and not before, wipes out the reason for a failure. */
#include <errno.h>

#include "heap-base.h"

struct chunk *take_fresh(size_t size)
{
    struct chunk *chunk = sound_take_fresh(size);
    errno = 0;
    return chunk;
}
