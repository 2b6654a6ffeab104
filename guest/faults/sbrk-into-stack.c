/* The break may rise to the stack pointer of the moment, and so into the reserved stack. */
#include <stddef.h>

extern char end[];

void *_sbrk(ptrdiff_t increment)
{
    static char *top = end;
    if (increment > (char *)__builtin_frame_address(0) - top || increment < end - top)
        return (void *)-1;
    top += increment;
    return top - increment;
}
