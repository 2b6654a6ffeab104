/* The profiling tick, which brklab's kernel adds to Plan 9. Failure is -1.

   The tick is the note "sys: tick", for the handler that plan9_notify set. The handler runs at
   once, even in a blocked proc, whose call then goes on waiting. It should not block itself. */
#ifndef BRKLAB_TICK_H
#define BRKLAB_TICK_H

enum tick_delivery {
    TICK_TO_RUNNING,         /* the proc that was interrupted */
    TICK_TO_FIRST,           /* the program's first proc */
    TICK_TO_LOWEST_UNMASKED, /* the living proc with the lowest pid that does not mask it */
};

/* One tick for every `period` instructions of all procs together: at least 100, or 0 to stop. */
int plan9_tick(unsigned period, enum tick_delivery delivery);

/* While `masked`, the calling proc gets no tick. */
int plan9_masktick(int masked);

#endif
