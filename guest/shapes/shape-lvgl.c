/* A correct heap with the calls of LVGL 9, where every empty block is the same variable. */
#define ALIGN 4
#include "pool.h"

static struct pool pool;
static uint32_t empty;

void lv_mem_init(void)
{
    static uint32_t work[12 * 1024];
    pool_init(&pool, (char *)work, sizeof work);
}

void *lv_malloc(size_t size) { return size ? pool_allocate(&pool, ALIGN, size) : &empty; }

void lv_free(void *block) { pool_free(block == &empty ? NULL : block); }

void *lv_realloc(void *block, size_t size)
{
    void *moved = pool_realloc(&pool, block == &empty ? NULL : block, size);
    return size ? moved : &empty;
}

/* 1 means sound. */
uint8_t lv_mem_test(void) { return pool_is_sound(&pool); }
