/* There is no calendar, so these fail. Large libraries mention them beside their allocators. */
#include <time.h>

#include "runtime.h"

WEAK struct tm *gmtime(const time_t *moment) { return (void)moment, NULL; }

WEAK struct tm *localtime(const time_t *moment) { return gmtime(moment); }
