/* A correct heap with the calls of a ThreadX block pool, whose blocks all have one size. */
#define ALIGN 4
#include "pool.h"

enum { SUCCESS, NO_MEMORY = 0x10 };

struct block_pool {
    struct pool pool;
    size_t block_size;
};

unsigned _tx_block_pool_create(struct block_pool *blocks, char *name, unsigned long block_size,
                               void *memory, unsigned long size)
{
    (void)name;
    blocks->block_size = block_size;
    return pool_init(&blocks->pool, memory, size) ? SUCCESS : NO_MEMORY;
}

unsigned _tx_block_allocate(struct block_pool *blocks, void **block, unsigned long wait)
{
    assert(!wait);
    void *found = pool_allocate(&blocks->pool, ALIGN, blocks->block_size);
    return found ? *block = found, SUCCESS : NO_MEMORY;
}

unsigned _tx_block_release(void *block) { return pool_free(block), SUCCESS; }
