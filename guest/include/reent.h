/* As much of newlib's per-thread state as a port's _sbrk_r touches. */
#ifndef BRKLAB_REENT_H
#define BRKLAB_REENT_H

#include <stddef.h>

struct _reent {
    int _errno;
};

extern struct _reent *_impure_ptr;
#define _REENT _impure_ptr

#endif
