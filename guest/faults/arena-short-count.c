/* The number of pages is kept in 16 bits. */
#include "arena-base.h"

uintptr_t size_to_take(uintptr_t n)
{
    uint16_t pages = round_to_page(n) / PAGE;
    return pages * PAGE;
}
