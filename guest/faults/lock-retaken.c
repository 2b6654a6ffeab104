/* malloc drops the lock and takes it again, and then trusts what it saw before. */
#include "lock-base.h"

struct cell *take(unsigned class)
{
    unsigned state = STEP(enter)();
    struct cell *cell = lists[class]; /* the fault */
    STEP(leave)(state);
    state = STEP(enter)();
    if (cell)
        lists[class] = cell->next;
    else
        cell = find(class);
    STEP(leave)(state);
    return cell;
}
