/* The increment is compared as unsigned, so the break never comes back down. */
#include "sbrk-base.h"

bool allowed(ptrdiff_t increment) { return (size_t)increment <= sizeof memory - used; }
