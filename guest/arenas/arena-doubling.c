/* Go's Plan 9 arena of early 2015: sysFree doubles the size, so an inner block passes for the last. */
#include "arena.h"

uintptr_t bloc;

void initBloc(void) { bloc = (uintptr_t)end; }

static void *sbrk(uintptr_t n)
{
    uintptr_t block = round_to_page(bloc);
    if (brk_((void *)(block + n)) < 0)
        return NULL;
    bloc = block + n;
    return (void *)block;
}

void *sysAlloc(uintptr_t n, uint64_t *stat)
{
    void *block = sbrk(n);
    if (block)
        *stat += n;
    return block;
}

void *sysReserve(void *hint, uintptr_t n, uint8_t *reserved)
{
    (void)hint;
    *reserved = 1;
    return sbrk(n);
}

void sysFree(void *v, uintptr_t n, uint64_t *stat)
{
    *stat -= n;
    n += round_to_page(n);
    if ((uintptr_t)v + n == bloc)
        bloc -= n;
}

#include "trace_test.h"
