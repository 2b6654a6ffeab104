/* A bump allocator over sbrk. It never reuses memory. */
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

void *malloc(size_t size)
{
    if (size > INT32_MAX - 16)
        return NULL;
    size_t padding = -(uintptr_t)sbrk(0) & 15;
    char *start = sbrk(padding + (size & ~(size_t)7));
    return start == (char *)-1 ? NULL : start + padding;
}
