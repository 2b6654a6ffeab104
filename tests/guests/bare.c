/* The least that an arena needs: no initBloc, sysReserve or bloc. -DKEEP never gives memory back. */
#include <plan9.h>
#include <string.h>

#include "page.h"

static char *top, *granted;

static uintptr_t pages(uintptr_t n) { return (n + PAGE - 1) & -PAGE; }

void *sysAlloc(uintptr_t n)
{
    if (!top)
        top = (char *)pages((uintptr_t)end);
    if (top + pages(n) > granted && brk_(granted = top + pages(n)) < 0)
        return 0;
    top += pages(n);
    return top - pages(n);
}

void sysFree(char *v, uintptr_t n)
{
#ifndef KEEP
    if (v + pages(n) == top)
        top = memset(v, 0, n);
#endif
}
