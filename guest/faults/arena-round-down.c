/* sysFree rounds the size down to pages, where sysAlloc rounded it up. */
#include "arena-base.h"

uintptr_t size_to_free(uintptr_t n) { return n & -PAGE; }
