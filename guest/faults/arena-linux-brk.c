/* brk_ is expected to return the new break, as on Linux, so every request fails. */
#include "arena-base.h"

bool raise_break(uintptr_t top)
{
    if ((uintptr_t)brk_((void *)top) != top)
        return false;
    granted = top;
    return true;
}
