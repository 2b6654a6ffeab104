/* malloc keeps the lock when the heap is full. */
#include "lock-base.h"

struct cell *take(unsigned class)
{
    unsigned state = STEP(enter)();
    struct cell *cell = find(class);
    if (!cell) /* the fault */
        return NULL;
    STEP(leave)(state);
    return cell;
}
