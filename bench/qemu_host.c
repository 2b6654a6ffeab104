/* Runs brklab's batch driver as a Linux program, over the rows and case starts in batch.h.
   It neither makes orders, nor checks the log, nor clears the heap: only the driver is timed. */
#include <stdint.h>

#include "batch.h"

#define control ((volatile uint32_t *)CONTROL)
#define column(name) ((uint32_t *)COLUMN_##name)

extern char end[];
extern uintptr_t bloc;
void initBloc(void), drive_quickly(void), sysAlloc(void), sysFree(void);
int stub_brk(uint32_t address);

static uint32_t cases_run;

static long linux_call(long number, long first)
{
#ifdef __arm__
    register long r0 __asm__("r0") = first, r7 __asm__("r7") = number;
    __asm__ volatile("svc 0" : "+r"(r0) : "r"(r7) : "memory");
    return r0;
#else
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(first) : "memory");
    return number;
#endif
}

int brk_(uint32_t address) { return stub_brk(address); }

void clear_released(void) {}

void next_case(void)
{
    uint32_t index = cases_run % CASES, last = cases_run++ == CASES * ROUNDS;
    initBloc();
    control[TOP] = control[HIGH_WATER] = bloc;
    control[GROWABLE] = control[HIGHEST];
    control[FIRST] = starts[index];
    control[STOP] = starts[index + !last];
}

void _start(void)
{
    enum { EXIT = 1, BRK = 45 };
    linux_call(BRK, DRIVER_END);
    for (uint32_t i = 0; i < starts[CASES]; i++)
        column(ORDER)[i] = orders[i], column(SIZE)[i] = sizes[i];
    control[START] = control[BASE] = control[DATA_BASE] = (uintptr_t)end;
    control[HIGHEST] = (uintptr_t)end + (16 << 20);
    control[WIPE] = 1;
    control[CURSOR_ADDRESS] = (uintptr_t)&bloc;
    control[FUNCTION_ALLOC] = control[FUNCTION_RESERVE] = (uintptr_t)sysAlloc;
    control[FUNCTION_FREE] = (uintptr_t)sysFree;
    drive_quickly();
    linux_call(EXIT, column(BLOCK)[0] == 0 && column(BLOCK)[1] == 0);
}
