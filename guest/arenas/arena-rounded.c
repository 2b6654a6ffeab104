/* The 2015 fix: the cursor starts on a page, and both calls round the size. Three faults remain. */
#include "arena.h"

uintptr_t bloc;

void initBloc(void) { bloc = round_to_page((uintptr_t)end); }

static void *sbrk(uintptr_t n)
{
    uintptr_t block = bloc;
    n = round_to_page(n);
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
    n = round_to_page(n);
    if ((uintptr_t)v + n == bloc)
        bloc -= n;
}

#include "trace_test.h"
