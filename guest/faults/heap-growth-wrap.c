/* realloc moves to a block half as large again, and n * 3 wraps for sizes near a third of 2^32. */
#include "heap-base.h"

void *move(void *block, size_t n)
{
    return n > LARGEST ? NULL : sound_move(block, n * 3 / 2 < 128 ? 128 : n * 3 / 2);
}
