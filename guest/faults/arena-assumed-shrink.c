/* sysFree lowers the break, and takes it for granted that the kernel did so. */
#include "arena-base.h"

void retreat(struct hole **highest)
{
    sound_retreat(highest);
    brk_((void *)bloc);
    granted = bloc;
}
