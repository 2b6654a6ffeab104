/* A realloc that fails frees the old block all the same. */
#include "heap-array.h"

void *move(void *block, size_t n)
{
    void *moved = malloc(n);
    if (moved)
        memcpy(moved, block, chunk_of(block)->size - HEADER);
    free(block);
    return moved;
}
