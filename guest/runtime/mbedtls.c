/* The platform layer through which Mbed TLS reaches its buffer allocator's static functions. */
#include <string.h>

#include "runtime.h"

static void *(*chosen_calloc)(size_t, size_t);
static void (*chosen_free)(void *);

WEAK int mbedtls_platform_set_calloc_free(void *(*allocate)(size_t, size_t), void (*release)(void *))
{
    chosen_calloc = allocate;
    chosen_free = release;
    return 0;
}

WEAK void *mbedtls_calloc(size_t count, size_t size) { TAIL_CALL chosen_calloc(count, size); }
WEAK void mbedtls_free(void *block) { TAIL_CALL chosen_free(block); }
WEAK void mbedtls_platform_zeroize(void *memory, size_t size) { memset(memory, 0, size); }
