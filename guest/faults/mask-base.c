/* No fault: the heap that masks interrupts, as it is. */
#include "mask-base.h"
