/* No fault: the lock-free pool as it is. */
#include "stack-base.h"
