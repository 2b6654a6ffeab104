/* What object files call that were built with the stack protector, or with _FORTIFY_SOURCE. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

WEAK uintptr_t __stack_chk_guard = 0xff0a0000;

WEAK void __stack_chk_fail(void) { abort(); }

WEAK void __stack_chk_fail_local(void) { abort(); }

#define CHECKED(name, Source)                                                                      \
    WEAK void *__##name##_chk(void *to, Source from, size_t size, size_t room)                     \
    {                                                                                              \
        return size > room ? abort(), NULL : name(to, from, size);                                 \
    }

CHECKED(memcpy, const void *)
CHECKED(memmove, const void *)
CHECKED(memset, int)
