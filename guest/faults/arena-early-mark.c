/* The high-water mark is raised before the kernel has agreed. */
#include "arena-base.h"

bool raise_break(uintptr_t top)
{
    granted = top;
    return brk_((void *)top) == 0;
}
