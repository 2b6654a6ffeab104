/* A sound arena with next to no work of its own, so that a harness is all that gets measured.
   It clears nothing, so it is run without the not-zeroed check. */
#include <plan9.h>

uintptr_t bloc;
static uintptr_t high_water;

void initBloc(void) { bloc = high_water = ((uintptr_t)end + 4095) & -4096; }

void *sysAlloc(uintptr_t n)
{
    uintptr_t block = bloc;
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
    if ((uintptr_t)v + ((n + 4095) & -4096) == bloc)
        bloc = (uintptr_t)v;
}
