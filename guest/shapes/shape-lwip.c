/* A correct heap with the calls of lwIP's mem: a static array, and sizes of 16 bits. */
#define MEM_ALIGNMENT 4
#define ALIGN MEM_ALIGNMENT
#include "pool.h"

char ram_heap[16000];
static struct pool pool;

void mem_init(void) { pool_init(&pool, ram_heap, sizeof ram_heap); }

void *mem_malloc(uint16_t size) { return pool_allocate(&pool, ALIGN, size); }

void *mem_calloc(uint16_t count, uint16_t size) { return pool_calloc(&pool, count, size); }

void mem_free(void *block) { pool_free(block); }
