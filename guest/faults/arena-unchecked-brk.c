/* The result of brk_ is never looked at. */
#include "arena-base.h"

bool raise_break(uintptr_t top)
{
    brk_((void *)top);
    granted = top;
    return true;
}
