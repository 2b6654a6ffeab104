/* A heap that never reuses memory. Each macro plants a fault, and with none it is sound. */
#include <stdint.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST = 1 << 20, HEADER = 8 };
static size_t last_size;

static size_t with_header(size_t size)
{
#ifndef ROUNDING_WRAPS
    if (size > LARGEST)
        return SIZE_MAX;
#endif
    return (size + HEADER + 7) & ~(size_t)7;
}

void *malloc(size_t size)
{
#ifdef SLOW_START
    static uint32_t table[1 << 18];
    if (!table[0])
        memset(table, 1, sizeof table);
#endif
    size_t whole = with_header(size);
    if (whole > 2 * LARGEST)
        return NULL;
    char *start = sbrk(whole + 8);
    if (start == (void *)-1)
        return NULL;
    size_t *header = (size_t *)(((uintptr_t)start + 7) & ~(uintptr_t)7);
    *header = last_size = size;
#ifdef SIGNED_ADDRESS
    if ((intptr_t)start < 0)
        return start - 4096;
#endif
    return (char *)header + HEADER;
}

void *calloc(size_t count, size_t size)
{
#ifndef PRODUCT_WRAPS
    if (count && size > LARGEST / count)
        return NULL;
#endif
    size_t product = count * size;
    void *block = malloc(product);
    return block && product <= LARGEST ? memset(block, 0, product) : block;
}

void free(void *block) { (void)block; }

size_t malloc_usable_size(void *block)
{
    size_t size = *(size_t *)((char *)block - HEADER);
#ifdef USABLE_SIZE_CUT
    return (uint16_t)size;
#else
    return size;
#endif
}

int heap_is_sound(void)
{
#ifdef UNSOUND_AT_ONE_SIZE
    return last_size != 1021;
#else
    return 1;
#endif
}
