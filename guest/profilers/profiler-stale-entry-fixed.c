/* profiler-stale-entry, fixed: it records every call. */
#include "stale_entry.h"

static int skips_this_call(void) { return 0; }
