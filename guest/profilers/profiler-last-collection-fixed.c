/* profiler-last-collection, fixed: it collects just before the dump. */
#include "last_collection.h"

static void before_dump(void) { collect(); }
