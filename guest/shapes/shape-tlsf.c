/* A correct heap with the calls of TLSF: the caller's pool, a context first, 4-byte alignment. */
#define ALIGN 4
#include "pool.h"

void *tlsf_create_with_pool(void *memory, size_t size) { return pool_create(memory, size); }

void *tlsf_malloc(void *heap, size_t size) { return pool_allocate(heap, ALIGN, size); }

void *tlsf_memalign(void *heap, size_t alignment, size_t size)
{
    return alignment && !(alignment & (alignment - 1)) ? pool_allocate(heap, alignment, size) : NULL;
}

void *tlsf_realloc(void *heap, void *block, size_t size) { return pool_realloc(heap, block, size); }

void tlsf_free(void *heap, void *block) { (void)heap, pool_free(block); }

size_t tlsf_block_size(void *block) { return block ? usable(block) : 0; }

/* 0 means sound. */
int tlsf_check(void *heap) { return pool_is_sound(heap) ? 0 : -1; }
