/* The one thread's pointer, for thread-local variables and the stack protector. See thread.ld. */
#include "runtime.h"

/* It has a value, because the linker gives no room to thread-local variables that are all zero. */
__thread char brklab_thread_local = 1;

#ifdef __arm__
/* Callers count on it to change no other register. */
WEAK __attribute__((naked)) void *__aeabi_read_tp(void)
{
    __asm__("ldr r0, 1f; bx lr; .balign 4; 1: .word brklab_below_tls");
}
#else
/* The first word points at itself, and the sixth is the stack protector's guard. */
__attribute__((section(".thread"))) void *brklab_thread[8] = {brklab_thread};
#endif
