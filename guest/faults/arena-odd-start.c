/* The cursor starts at the end of the bss, wherever in a page that is. */
#include "arena-base.h"

uintptr_t first_address(void) { return (uintptr_t)end; }
