/* No fault: the locked heap as it is. */
#include "lock-base.h"
