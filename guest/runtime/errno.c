/* Every spelling: musl and newlib each call a function, and other code names the variable. */
#include "runtime.h"

WEAK int errno;

WEAK int *__errno_location(void) { return &errno; }

WEAK int *__errno(void) { return &errno; }
