/* The locked heap for interrupt handlers: the CPU's own mask guards it, and sections may nest. */
#include "lock-base.h"

#if defined __i386__
#define SAVE_AND_MASK "pushf; pop %0; cli"
#define RESTORE "push %0; popf"
#define OPEN "sti"
#elif __ARM_ARCH_PROFILE == 'M'
#define SAVE_AND_MASK "mrs %0, primask; cpsid i"
#define RESTORE "msr primask, %0"
#define OPEN "cpsie i"
#else
#define SAVE_AND_MASK "mrs %0, cpsr; orr r12, %0, #0x80; msr cpsr_c, r12"
#define RESTORE "msr cpsr_c, %0"
#define OPEN "mrs r12, cpsr; bic r12, r12, #0x80; msr cpsr_c, r12"
#endif

#ifdef __arm__
#define CHANGES "r12", "cc", "memory"
#else
#define CHANGES "cc", "memory"
#endif

unsigned enter(void)
{
    unsigned state;
    __asm__ volatile(SAVE_AND_MASK : "=r"(state)::CHANGES);
    return state;
}

static void sound_restore(unsigned state) { __asm__ volatile(RESTORE ::"r"(state) : CHANGES); }
REPLACEABLE(restore);

void leave(unsigned state) { STEP(restore)(state); }

/* Other code counts too, so this has a section of its own. */
void count(int change)
{
    unsigned state = enter();
    sound_count(change);
    leave(state);
}
