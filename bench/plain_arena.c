/* A sound arena with next to no work of its own, so that a harness is all that gets measured. Its
   blocks are always fresh memory, which needs no clearing. With REUSES it takes its last block
   back, and clears it. */
#include <plan9.h>
#include <string.h>

#ifndef REUSES
#define REUSES 0
#endif

uintptr_t bloc;
static uintptr_t high_water;

void initBloc(void) { bloc = high_water = ((uintptr_t)end + 4095) & -4096; }

void *sysAlloc(uintptr_t n)
{
    uintptr_t block = REUSES ? bloc : high_water;
    n = (n + 4095) & -4096;
    if (n == 0 || n > UINTPTR_MAX - block)
        return 0;
    if (block + n > high_water) {
        if (brk_((void *)(block + n)) < 0)
            return 0;
        high_water = block + n;
    }
    bloc = block + n;
    return (void *)block;
}

void sysFree(void *v, uintptr_t n)
{
    n = (n + 4095) & -4096;
    if ((uintptr_t)v + n != bloc)
        return;
    bloc = (uintptr_t)v;
    if (REUSES)
        memset(v, 0, n);
}
