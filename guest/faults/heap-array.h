/* The sound heap, on a static array of 4 KiB. */
#include "heap-base.h"

static _Alignas(HEADER) char array[4096];

static struct chunk *sound_first_hole(void) { return new_chunk(array, sizeof array); }
REPLACEABLE(first_hole);

__attribute__((constructor)) static void set_up(void) { holes = STEP(first_hole)(); }

struct chunk *take_fresh(size_t size)
{
    (void)size;
    return NULL;
}
