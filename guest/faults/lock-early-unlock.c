/* malloc lets the lock go before it takes its cell off the list. */
#include "lock-base.h"

struct cell *take(unsigned class)
{
    unsigned state = STEP(enter)();
    struct cell *listed = lists[class], *cell = listed ? listed : find(class);
    STEP(leave)(state);
    if (listed)
        lists[class] = listed->next; /* the fault */
    return cell;
}
