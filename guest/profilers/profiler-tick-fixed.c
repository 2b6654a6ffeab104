/* profiler-tick-first and profiler-tick-unmasked, fixed: each tick goes to the running thread. */
#include "three_threads.h"

static void start_ticks(void) { plan9_tick(PERIOD, TICK_TO_RUNNING); }
