/* A correct heap with the calls of a ThreadX byte pool: a status, and the block by a pointer. */
#define ALIGN 4
#include "pool.h"

enum { SUCCESS, NO_MEMORY = 0x10 };

/* A release names no pool, so it is enough that blocks carry their own tags. */
unsigned _tx_byte_pool_create(struct pool *pool, char *name, void *memory, unsigned long size)
{
    (void)name;
    return pool_init(pool, memory, size) ? SUCCESS : NO_MEMORY;
}

unsigned _tx_byte_allocate(struct pool *pool, void **block, unsigned long size, unsigned long wait)
{
    assert(!wait);
    *block = pool_allocate(pool, ALIGN, size);
    return *block ? SUCCESS : NO_MEMORY;
}

unsigned _tx_byte_release(void *block) { return pool_free(block), SUCCESS; }
