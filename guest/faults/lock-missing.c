/* free takes no lock, though malloc does. */
#include "lock-base.h"

void put(struct cell *cell)
{
    cell->next = lists[cell->class]; /* the fault */
    lists[cell->class] = cell;
}
