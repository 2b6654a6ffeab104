/* profiler-last-collection, which last collected half way: the profile is stale, but consistent. */
#define DEFAULT_BUFFER 49152
#include "profiler-last-collection.c"
