/* A CPU profiler whose ticks all go to one of two workers, which looks believable. */
#include "three_threads.h"

static void start_ticks(void)
{
    plan9_masktick(1);
    plan9_tick(PERIOD, TICK_TO_LOWEST_UNMASKED);
}
