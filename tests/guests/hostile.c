/* A bump arena that wraps on huge sizes and, at 4100 bytes, does whatever -D names. */
#include <plan9.h>
#include <string.h>

uintptr_t bloc;

void initBloc(void) { bloc = ((uintptr_t)end + 4095) & -4096; }

static void misbehave(void)
{
#if defined HANGS
    for (;;)
        __asm__ volatile("");
#elif defined HITS_DRIVER
    memset((void *)DRIVER_DATA, 0x55, 300000);
#elif defined SMASHES_STACK
    char local[4], *volatile escaped = local;
    memset(escaped, 0x55, 200);
#endif
}

void *sysAlloc(uintptr_t n)
{
    uintptr_t block = bloc, top = bloc + ((n + 4095) & -4096);
    if (n == 4100)
        misbehave();
    if (brk_((void *)top) < 0)
        return 0;
    bloc = top;
    return (void *)block;
}

void sysFree(void *v, uintptr_t n) {}
