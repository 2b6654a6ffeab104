/* The mem functions. They go a word at a time where both ends allow, because allocators clear and
   copy a great deal, and they never touch a byte outside the range. */
#include <stdint.h>
#include <string.h>

#include "runtime.h"

typedef uint32_t __attribute__((may_alias)) word;

WEAK void *memset(void *destination, int value, size_t size)
{
    unsigned char *to = destination;
    word fill = (unsigned char)value * 0x01010101u;
    for (; size && (uintptr_t)to % 4; size--)
        *to++ = value;
#pragma clang loop unroll(disable)
    for (; size >= 64; size -= 64, to += 64)
        for (int i = 0; i < 16; i++)
            ((word *)to)[i] = fill;
    for (; size >= 4; size -= 4, to += 4)
        *(word *)to = fill;
    while (size--)
        *to++ = value;
    return destination;
}

WEAK void *memmove(void *destination, const void *source, size_t size)
{
    unsigned char *to = destination;
    const unsigned char *from = source;
    if ((uintptr_t)to - (uintptr_t)from < size) {
        while (size--)
            to[size] = from[size];
        return destination;
    }
    if (((uintptr_t)to | (uintptr_t)from) % 4 == 0)
        for (; size >= 4; size -= 4, to += 4, from += 4)
            *(word *)to = *(const word *)from;
    while (size--)
        *to++ = *from++;
    return destination;
}

WEAK void *memcpy(void *destination, const void *source, size_t size)
{
    return memmove(destination, source, size);
}

WEAK int memcmp(const void *left, const void *right, size_t size)
{
    for (const unsigned char *a = left, *b = right; size--; a++, b++)
        if (*a != *b)
            return *a - *b;
    return 0;
}

WEAK void *memchr(const void *memory, int value, size_t size)
{
    for (const unsigned char *at = memory; size--; at++)
        if (*at == (unsigned char)value)
            return (void *)at;
    return NULL;
}

WEAK void bzero(void *destination, size_t size) { memset(destination, 0, size); }

/* ARM's compilers call these for copies and clears of their own, with 4 or 8 for alignment. */
#define ALIGNED(suffix)                                                                            \
    WEAK void __aeabi_memcpy##suffix(void *to, const void *from, size_t n) { memcpy(to, from, n); } \
    WEAK void __aeabi_memmove##suffix(void *to, const void *from, size_t n) { memmove(to, from, n); } \
    WEAK void __aeabi_memset##suffix(void *to, size_t n, int value) { memset(to, value, n); }      \
    WEAK void __aeabi_memclr##suffix(void *to, size_t n) { memset(to, 0, n); }
ALIGNED()
ALIGNED(4)
ALIGNED(8)
