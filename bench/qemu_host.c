/* Runs brklab's batch driver as a Linux program, over the rows, case starts and limits in batch.h.
   Between cases it wipes the driver's marks, as brklab does. It neither makes orders nor scans the
   log. */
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

static void wipe_marks(void)
{
    for (uint32_t i = control[FIRST], stop = control[STOP]; i < stop; i++) {
        uint8_t *block = (uint8_t *)column(BLOCK)[i];
        if (block)
            *(uint32_t *)block = block[column(SIZE)[i] - 1] = column(BLOCK)[i] = 0;
    }
}

void next_case(void)
{
    uint32_t limit = limits[cases_run / CASES % (sizeof limits / sizeof *limits)];
    uint32_t index = cases_run % CASES, last = cases_run++ == CASES * ROUNDS;
    wipe_marks();
    initBloc();
    control[TOP] = control[HIGH_WATER] = bloc;
    control[GROWABLE] = control[HIGHEST] = bloc + limit;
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
    control[CURSOR_ADDRESS] = (uintptr_t)&bloc;
    control[FUNCTION_ALLOC] = control[FUNCTION_RESERVE] = (uintptr_t)sysAlloc;
    control[FUNCTION_FREE] = (uintptr_t)sysFree;
    drive_quickly();
    uint32_t flags = 0;
    for (uint32_t i = 0; i < starts[CASES]; i++)
        flags |= column(FLAGS)[i];
    linux_call(EXIT, (flags & ~REFUSED) != 0);
}
