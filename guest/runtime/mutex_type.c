/* These are linked only if they are used, and so tell brklab that a mutex may be recursive. */
#include "runtime.h"

NOTHING(pthread_mutexattr_init)
NOTHING(pthread_mutexattr_settype)
NOTHING(pthread_mutexattr_destroy)
