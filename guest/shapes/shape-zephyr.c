/* A correct heap with the calls of Zephyr's sys_heap, whose structure the caller owns. */
#include <stdbool.h>

#define ALIGN 4
#include "pool.h"

void sys_heap_init(struct pool *heap, void *memory, size_t size) { pool_init(heap, memory, size); }

void *sys_heap_alloc(struct pool *heap, size_t size) { return pool_allocate(heap, ALIGN, size); }

void *sys_heap_aligned_alloc(struct pool *heap, size_t alignment, size_t size)
{
    return pool_allocate(heap, alignment < ALIGN ? ALIGN : alignment, size);
}

void *sys_heap_realloc(struct pool *heap, void *block, size_t size)
{
    return pool_realloc(heap, block, size);
}

void sys_heap_free(struct pool *heap, void *block) { (void)heap, pool_free(block); }

size_t sys_heap_usable_size(struct pool *heap, void *block) { return (void)heap, usable(block); }

bool sys_heap_validate(struct pool *heap) { return pool_is_sound(heap); }
