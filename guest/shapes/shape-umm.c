/* A correct heap with the calls of umm_malloc: the caller's pool, no context, 4-byte alignment. */
#include <stdbool.h>

#define ALIGN 4
#include "pool.h"

static struct pool pool;

void umm_init_heap(void *memory, size_t size) { pool_init(&pool, memory, size); }

void *umm_malloc(size_t size) { return pool_allocate(&pool, ALIGN, size); }

void *umm_calloc(size_t count, size_t size) { return pool_calloc(&pool, count, size); }

void *umm_realloc(void *block, size_t size) { return pool_realloc(&pool, block, size); }

void umm_free(void *block) { pool_free(block); }

bool umm_integrity_check(void) { return pool_is_sound(&pool); }
