/* A sound sbrk over a static array, in replaceable steps. */
#include <stdbool.h>
#include <stddef.h>

#include "steps.h"

static _Alignas(8) char memory[1 << 16];
static size_t used;

static bool sound_allowed(ptrdiff_t increment)
{
    return increment < 0 ? -(size_t)increment <= used : (size_t)increment <= sizeof memory - used;
}
REPLACEABLE(allowed);

static void *sound_move_break(ptrdiff_t increment)
{
    char *old = memory + used;
    used += increment;
    return old;
}
REPLACEABLE(move_break);

static void *sound_failure(void) { return (void *)-1; }
REPLACEABLE(failure);

void *_sbrk(ptrdiff_t increment)
{
    return STEP(allowed)(increment) ? STEP(move_break)(increment) : STEP(failure)();
}
