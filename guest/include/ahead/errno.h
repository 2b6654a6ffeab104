/* newlib's errno.h brings in stddef.h, and vendors' sbrk files count on that. */
#include_next <errno.h>
#include <stddef.h>
