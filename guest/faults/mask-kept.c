/* malloc leaves interrupts masked when the heap is full. */
#include "mask-base.h"

struct cell *take(unsigned class)
{
    unsigned state = enter();
    struct cell *cell = find(class);
    if (cell) /* the fault */
        leave(state);
    return cell;
}
