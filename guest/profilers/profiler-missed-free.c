/* profiler-stale-entry, stopped after its missed free: the profile is wrong, but consistent. */
#define DEFAULT_SIZE 0
#include "profiler-stale-entry.c"
