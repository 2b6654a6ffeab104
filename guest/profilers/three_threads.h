/* Thread 1 sleeps, while thread 2 runs 300,000 instructions and thread 3 runs 100,000. */
#include "cpu_profiler.h"

#define NOINLINE __attribute__((noinline))

enum { RFPROC = 1 << 4, RFMEM = 1 << 5 };

static volatile int32_t finished;

static void start_ticks(void);

/* Two instructions a round, whatever the compiler. */
static inline __attribute__((always_inline)) void spin(unsigned rounds)
{
#ifdef __i386__
    __asm__ volatile("1: dec %0; jnz 1b" : "+r"(rounds) : : "cc");
#else
    __asm__ volatile("1: subs %0, %0, #1; bne 1b" : "+l"(rounds) : : "cc");
#endif
}

static NOINLINE void spin_a(void) { spin(150000); }
static NOINLINE void spin_b(void) { spin(50000); }

static NOINLINE void wait_all(void)
{
    for (int worker = 2; worker <= THREADS; worker++)
        plan9_semacquire(&finished, 1);
}

static const struct function functions[FUNCTIONS] = {
    {wait_all, "wait_all"},
    {spin_a, "spin_a"},
    {spin_b, "spin_b"},
};

static void start_thread(int number, void (*work)(void))
{
    if (plan9_rfork(RFPROC | RFMEM) == 0) {
        *this_thread = number;
        work();
        plan9_semrelease(&finished, 1);
        plan9_exits("");
    }
}

int main(void)
{
    volatile int thread = 1;
    this_thread = &thread;
    plan9_notify(on_tick);
    start_ticks();
    start_thread(2, spin_a);
    start_thread(3, spin_b);
    wait_all();
    plan9_tick(0, TICK_TO_RUNNING);
    dump_profile();
    return 0;
}
