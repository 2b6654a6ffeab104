/* From the kernel's stack to main, and from main to the kernel. */
#include <plan9.h>

#include "runtime.h"

extern void (*const __init_array_start[])(void), (*const __init_array_end[])(void);
/* An allocator on its own has no main; brklab then calls its functions directly. */
WEAK int main(int argc, char **argv);

/* Plan 9 ends a program with a string, empty for success. No header says here that these two never
   return: on ARM they would then save no return address, and a debugger could not unwind them. */
WEAK void _exit(int status)
{
    char text[4] = {0}, *digit = text + 3;
    for (status &= 255; status; status /= 10)
        *--digit = '0' + status % 10;
    plan9_exits(digit);
}

WEAK void exit(int status) { _exit(status); }

void brklab_start(char **stack)
{
    for (void (*const *constructor)(void) = __init_array_start; constructor < __init_array_end;)
        (*constructor++)();
    exit(main((int)stack[0], stack + 1));
}
