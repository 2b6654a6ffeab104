/* A count of words is given to memset as bytes, so a quarter of a freed block is cleared. */
#include "arena-base.h"

void clear(void *block, uintptr_t n)
{
    uintptr_t words = n / sizeof(uintptr_t);
    memset(block, 0, words);
}
