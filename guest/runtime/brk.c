/* Unix's brk. Beside sbrk it must move the same byte-exact break; alone, it is the kernel's. */
#include <plan9.h>
#include <stddef.h>

#include "runtime.h"

WEAK void *_sbrk(ptrdiff_t increment);

WEAK int brk(void *address)
{
    if (!_sbrk)
        TAIL_CALL brk_(address);
    return _sbrk((char *)address - (char *)_sbrk(0)) == (void *)-1 ? -1 : 0;
}
