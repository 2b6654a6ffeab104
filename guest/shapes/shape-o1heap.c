/* A correct heap with the calls of o1heap: the caller's pool, powers of two, 16-byte alignment. */
#include <stdbool.h>

#define ALIGN 16
#include "pool.h"

struct pool *o1heapInit(void *memory, size_t size) { return pool_create(memory, size); }

void *o1heapAllocate(struct pool *heap, size_t size)
{
    if (!size || size > SIZE_MAX / 4)
        return NULL;
    size_t length = ALIGN;
    while (length < size + TAG)
        length *= 2;
    return pool_allocate(heap, ALIGN, length - TAG);
}

void o1heapFree(struct pool *heap, void *block) { (void)heap, pool_free(block); }

bool o1heapDoInvariantsHold(struct pool *heap) { return pool_is_sound(heap); }
