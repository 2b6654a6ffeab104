/* A correct heap with the calls of RT-Thread's small heap, which gives a handle. */
#define RT_ALIGN_SIZE 8
#define ALIGN RT_ALIGN_SIZE
#include "pool.h"

struct pool *rt_smem_init(const char *name, void *memory, size_t size)
{
    assert(strlen(name) < 8);
    return pool_create(memory, size);
}

void *rt_smem_alloc(struct pool *heap, size_t size) { return pool_allocate(heap, ALIGN, size); }

void *rt_smem_realloc(struct pool *heap, void *block, size_t size)
{
    return pool_realloc(heap, block, size);
}

void rt_smem_free(void *block) { pool_free(block); }
