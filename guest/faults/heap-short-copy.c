/* realloc takes the header off the size twice, and leaves the last bytes behind. */
#include "heap-base.h"

void *move(void *block, size_t n)
{
    size_t usable = chunk_of(block)->size - HEADER;
    void *moved = malloc(n);
    if (moved) {
        memcpy(moved, block, usable ? usable - HEADER : 0);
        free(block);
    }
    return moved;
}
