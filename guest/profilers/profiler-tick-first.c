/* A CPU profiler whose ticks all go to the first thread, which is asleep. */
#include "three_threads.h"

static void start_ticks(void) { plan9_tick(PERIOD, TICK_TO_FIRST); }
