/* The highest hole is taken to reach the cursor, whatever lies above it. */
#include "arena-base.h"

void retreat(struct hole **highest) { bloc = (uintptr_t)sound_take_whole(highest); }
