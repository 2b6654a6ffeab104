/* The library's own operators new and delete, under their mangled names. Each passes its work on
   as C++ says it does, so that a program may replace only the plainest. */
#include <stddef.h>

#include "runtime.h"

/* Weak, because a program that replaces the operators need have no malloc. */
WEAK void *malloc(size_t size);
WEAK void *aligned_alloc(size_t alignment, size_t size);
WEAK void free(void *block);
void __cxa_allocate_exception(void);

#define ALIGNED(name) name##St11align_val_t
#define NOTHROW(name) name##RKSt9nothrow_t
#define BOTH(name) name##St11align_val_tRKSt9nothrow_t

static void *or_throw(void *block)
{
    if (!block)
        __cxa_allocate_exception();
    return block;
}

WEAK void *_Znwj(size_t size) { return or_throw(malloc(size + !size)); }
WEAK void *ALIGNED(_Znwj)(size_t size, size_t to) { return or_throw(aligned_alloc(to, size + !size)); }
WEAK void *_Znaj(size_t size) { return _Znwj(size); }
WEAK void *ALIGNED(_Znaj)(size_t size, size_t to) { return ALIGNED(_Znwj)(size, to); }
WEAK void *NOTHROW(_Znwj)(size_t size) { return _Znwj(size); }
WEAK void *NOTHROW(_Znaj)(size_t size) { return _Znaj(size); }
WEAK void *BOTH(_Znwj)(size_t size, size_t to) { return ALIGNED(_Znwj)(size, to); }
WEAK void *BOTH(_Znaj)(size_t size, size_t to) { return ALIGNED(_Znaj)(size, to); }

WEAK void _ZdlPv(void *block) { free(block); }
WEAK void ALIGNED(_ZdlPv)(void *block, size_t to) { (void)to, free(block); }
WEAK void _ZdaPv(void *block) { _ZdlPv(block); }
WEAK void ALIGNED(_ZdaPv)(void *block, size_t to) { ALIGNED(_ZdlPv)(block, to); }

#define DELETES(name)                                                                              \
    WEAK void name##j(void *block) { name(block); }                                                \
    WEAK void name##RKSt9nothrow_t(void *block) { name(block); }                                   \
    WEAK void name##jSt11align_val_t(void *block, size_t size, size_t to)                          \
    {                                                                                              \
        (void)size, name##St11align_val_t(block, to);                                              \
    }                                                                                              \
    WEAK void name##St11align_val_tRKSt9nothrow_t(void *block, size_t to)                          \
    {                                                                                              \
        name##St11align_val_t(block, to);                                                          \
    }

DELETES(_ZdlPv)
DELETES(_ZdaPv)
