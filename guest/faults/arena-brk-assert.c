/* An assertion says that brk_ cannot fail. */
#include <assert.h>

#include "arena-base.h"

bool raise_break(uintptr_t top)
{
    int result = brk_((void *)top);
    assert(result == 0);
    granted = top;
    return true;
}
