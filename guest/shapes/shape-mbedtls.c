/* A correct heap with the calls of Mbed TLS's buffer allocator, which has calloc and no malloc. */
#define ALIGN 4
#include "pool.h"

int mbedtls_platform_set_calloc_free(void *(*allocate)(size_t, size_t), void (*release)(void *));

static struct pool pool;

static void *allocate(size_t count, size_t size) { return pool_calloc(&pool, count, size); }

static void release(void *block) { pool_free(block); }

void mbedtls_memory_buffer_alloc_init(unsigned char *memory, size_t size)
{
    mbedtls_platform_set_calloc_free(allocate, release);
    pool_init(&pool, (char *)memory, size);
}

/* 0 means sound. */
int mbedtls_memory_buffer_alloc_verify(void) { return !pool_is_sound(&pool); }
