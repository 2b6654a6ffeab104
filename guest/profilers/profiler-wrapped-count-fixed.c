/* profiler-wrapped-count, fixed: it counts in 64 bits. */
#include "wrapped_count.h"
