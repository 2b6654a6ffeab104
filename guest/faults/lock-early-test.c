/* malloc tests for room before it takes the lock, and so may carve what is no longer there. */
#include "lock-base.h"

struct cell *take(unsigned class)
{
    bool fits = has_room(class); /* the fault */
    unsigned state = STEP(enter)();
    struct cell *cell = lists[class];
    if (cell)
        lists[class] = cell->next;
    else if (fits)
        cell = carve(class);
    STEP(leave)(state);
    return cell;
}
