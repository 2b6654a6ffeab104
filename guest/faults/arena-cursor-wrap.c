/* The cursor plus a large size wraps, and passes for memory already granted. */
#include "arena-base.h"

bool make_room(uintptr_t n) { return bloc + n <= granted || sound_raise_break(bloc + n); }
