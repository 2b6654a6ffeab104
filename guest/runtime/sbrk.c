/* sbrk over Plan 9's brk_, under the names that C libraries use for it. */
#include <errno.h>
#include <plan9.h>
#include <stddef.h>

#include "runtime.h"

WEAK void *_sbrk(ptrdiff_t increment)
{
    static uintptr_t position = (uintptr_t)end;
    uintptr_t old = position, new = old + increment;
    int wrapped = increment < 0 ? new > old : new < old;
    if (wrapped || new < (uintptr_t)end || (increment && brk_((void *)new) < 0)) {
        errno = ENOMEM;
        return (void *)-1;
    }
    position = new;
    return (void *)old;
}

WEAK void *sbrk(intptr_t increment) { TAIL_CALL _sbrk(increment); }

WEAK void *_sbrk_r(void *reent, ptrdiff_t increment)
{
    /* A tail call needs the caller's own signature; _sbrk ignores a second argument. */
    void *(*same_shape)(void *, ptrdiff_t) = (void *)_sbrk;
    TAIL_CALL same_shape((void *)increment, (ptrdiff_t)reent);
}

/* Tells brklab this sbrk from one of the guest's own. */
void *brklab_sbrk(ptrdiff_t) __attribute__((alias("_sbrk")));
