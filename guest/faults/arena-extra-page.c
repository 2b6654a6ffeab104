/* sysFree's rounding adds a page to a size that is a page multiple already. */
#include "arena-base.h"

uintptr_t size_to_free(uintptr_t n) { return (n + PAGE) & -PAGE; }
