/* A heap that no preset knows; shape-custom.toml describes it. */
#define ALIGN 8
#include "pool.h"

/* The board's, and so in no file here. Locking returns 0 if it timed out. */
int board_lock(void);
void board_unlock(void);

struct pool *region_open(size_t size, void *memory) { return pool_create(memory, size); }

void *region_get(size_t size, unsigned zeroed, struct pool *region)
{
    if (!board_lock())
        return NULL;
    void *block = zeroed ? pool_calloc(region, 1, size) : pool_allocate(region, ALIGN, size);
    board_unlock();
    return block;
}

void region_put(void *block, struct pool *region) { (void)region, pool_free(block); }

size_t region_block_size(void *block) { return usable(block); }

int region_errors(struct pool *region) { return !pool_is_sound(region); }
