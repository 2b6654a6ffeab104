/* realloc copies the new size, and so reads on through the old block's neighbours. */
#include "heap-base.h"

void *move(void *block, size_t n)
{
    void *moved = malloc(n);
    if (moved) {
        memmove(moved, block, n);
        free(block);
    }
    return moved;
}
