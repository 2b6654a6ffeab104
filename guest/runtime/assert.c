/* brklab stops a guest on entry to any of these; the bodies matter only elsewhere. */
#include <assert.h>
#include <plan9.h>
#include <stdlib.h>

#include "runtime.h"

WEAK void abort(void) { plan9_exits("abort"); }

WEAK void __assert_fail(const char *text, const char *file, int line, const char *function)
{
    (void)file, (void)line, (void)function;
    plan9_exits(text);
}

WEAK void __assert_func(const char *file, int line, const char *function, const char *text)
{
    __assert_fail(text, file, line, function);
}
