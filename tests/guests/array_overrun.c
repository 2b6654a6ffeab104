/* A bump heap in a static array. With SLACK above 0, its last block may run past the array. */
#include <stddef.h>

static _Alignas(8) char memory[8192];
static size_t used, live;
volatile char neighbour[64];

void *malloc(size_t n)
{
    if (n == 0 || n > sizeof memory || used + n > sizeof memory + SLACK)
        return NULL;
    char *block = memory + used;
    used += (n + 7) & -8;
    live++;
    return block;
}

void free(void *block)
{
    if (block && --live == 0)
        used = 0;
}
