/* A heap profiler that skips calls while busy, so a stale entry takes another block's free. */
#include "stale_entry.h"

static int skips_this_call(void) { return busy; }
