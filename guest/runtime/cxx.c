/* What C++ code calls. Nothing is unwound, so an exception ends the program. */
#include <sched.h>
#include <stdlib.h>

#include "runtime.h"

#define ABORTS(name)                                                                               \
    WEAK void name(void) { abort(); }

ABORTS(__cxa_allocate_exception)
ABORTS(__cxa_free_exception)
ABORTS(__cxa_throw)
ABORTS(__cxa_rethrow)
ABORTS(__cxa_begin_catch)
ABORTS(__cxa_end_catch)
ABORTS(__cxa_end_cleanup)
ABORTS(__cxa_call_unexpected)
ABORTS(__cxa_pure_virtual)
ABORTS(__gxx_personality_v0)
ABORTS(__aeabi_unwind_cpp_pr0)
ABORTS(__aeabi_unwind_cpp_pr1)
ABORTS(_Unwind_Resume)
ABORTS(_ZSt9terminatev)
ABORTS(_ZNSt3__122__libcpp_verbose_abortEPKcz)

/* No destructor is run at exit. */
WEAK int atexit(void (*function)(void)) { return (void)function, 0; }
NOTHING(__cxa_atexit)
NOTHING(__aeabi_atexit)
NOTHING(__cxa_thread_atexit)
WEAK char __dso_handle;

/* A static variable's guard says whether it is made, and then whether a caller is making it. */
WEAK int __cxa_guard_acquire(volatile char *guard)
{
    while (guard[1])
        sched_yield();
    return guard[1] = !guard[0];
}

WEAK void __cxa_guard_release(char *guard) { guard[0] = 1, guard[1] = 0; }
NOTHING(__cxa_guard_abort)

/* std::mutex: lock, unlock, try_lock and its destructor */
NOTHING(_ZNSt3__15mutex4lockEv)
NOTHING(_ZNSt3__15mutex6unlockEv)
WEAK int _ZNSt3__15mutex8try_lockEv(void) { return 1; }
NOTHING(_ZNSt3__15mutexD1Ev)

/* std::nothrow, std::get_new_handler and std::set_new_handler */
WEAK const char _ZSt7nothrow;
static void *new_handler;
WEAK void *_ZSt15get_new_handlerv(void) { return new_handler; }

WEAK void *_ZSt15set_new_handlerPFvvE(void *handler)
{
    void *former = new_handler;
    new_handler = handler;
    return former;
}
