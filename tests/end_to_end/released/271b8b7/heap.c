/* A heap that ignores a failed sbrk, under names that only its adapter knows. */
#include <stddef.h>
#include <unistd.h>

void *take(size_t size)
{
    if (size > 100000)
        return NULL;
    char *start = sbrk(size + 16);
    return (void *)(((size_t)start + 15) & ~(size_t)7);
}

void give(void *block) { (void)block; }
