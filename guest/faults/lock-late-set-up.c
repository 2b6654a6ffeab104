/* The first call sets the heap up outside the lock. */
#include "lock-base.h"

void set_up(void)
{
    if (!fresh) /* the fault */
        limit = memory + sizeof memory, fresh = memory;
}
