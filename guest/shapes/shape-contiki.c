/* A correct heap with the calls of Contiki-NG's heapmem: a static array, and a zone to name. */
#include <stdbool.h>

#define ALIGN 4
#include "pool.h"

static char arena[8192];

static struct pool *heap(void)
{
    static struct pool pool;
    if (!pool.first)
        pool_init(&pool, arena, sizeof arena);
    return &pool;
}

void *heapmem_zone_alloc(uint8_t zone, size_t size)
{
    return zone ? NULL : pool_allocate(heap(), ALIGN, size);
}

void *heapmem_calloc(size_t count, size_t size) { return pool_calloc(heap(), count, size); }

void *heapmem_realloc(void *block, size_t size) { return pool_realloc(heap(), block, size); }

bool heapmem_free(void *block) { return pool_free(block), block != NULL; }
