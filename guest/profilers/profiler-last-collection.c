/* A heap profiler whose dump shows the heap as it was at the last collection. */
#include "last_collection.h"

static void before_dump(void) {}
