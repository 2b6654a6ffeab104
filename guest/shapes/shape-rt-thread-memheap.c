/* A correct heap with the calls of RT-Thread's memheap, which takes a semaphore in each. */
#define ALIGN 4
#include "pool.h"

long rt_sem_take(void *semaphore, int ticks);
long rt_sem_release(void *semaphore);

long rt_memheap_init(struct pool *heap, const char *name, void *memory, size_t size)
{
    (void)name;
    return pool_init(heap, memory, size) ? 0 : -1;
}

void *rt_memheap_realloc(struct pool *heap, void *block, size_t size)
{
    if (rt_sem_take(heap, -1))
        return NULL;
    block = pool_realloc(heap, block, size);
    rt_sem_release(heap);
    return block;
}

void *rt_memheap_alloc(struct pool *heap, size_t size)
{
    return rt_memheap_realloc(heap, NULL, size);
}

void rt_memheap_free(void *block) { pool_free(block); }
