/* Nothing stops the break at the end of its memory. */
#include "sbrk-base.h"

bool allowed(ptrdiff_t increment) { return increment >= 0 || -(size_t)increment <= used; }
