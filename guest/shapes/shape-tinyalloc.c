/* A correct heap with the calls of tinyalloc, which serves only so many blocks at once. */
#include <stdbool.h>

#define ALIGN 8
#include "pool.h"

static struct pool pool;
static size_t blocks_left;

bool ta_init(const void *base, const void *limit, size_t blocks, size_t split, size_t alignment)
{
    (void)split;
    blocks_left = blocks;
    return alignment <= ALIGN && pool_init(&pool, (char *)base, (char *)limit - (char *)base);
}

static void *counted(void *block) { return blocks_left -= block != NULL, block; }

void *ta_alloc(size_t size)
{
    return blocks_left ? counted(pool_allocate(&pool, ALIGN, size)) : NULL;
}

void *ta_calloc(size_t count, size_t size)
{
    return blocks_left ? counted(pool_calloc(&pool, count, size)) : NULL;
}

bool ta_free(void *block) { return pool_free(block), blocks_left += block != NULL, block != NULL; }

bool ta_check(void) { return pool_is_sound(&pool); }
