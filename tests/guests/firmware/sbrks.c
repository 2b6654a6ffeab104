/* Break functions in the styles that vendors ship. -D chooses one; all but the FAULTY are sound. */
#include <stddef.h>
#include <stdint.h>

#define FAILED ((void *)-1)

extern char end[], _estack[], _Min_Stack_Size[], __heap_start[], __heap_end[];
static uintptr_t position;

static void *move(uintptr_t start, uintptr_t limit, ptrdiff_t increment)
{
    uintptr_t old = position = position ? position : start;
    if (increment > 0 && (uintptr_t)increment > limit - old)
        return FAILED;
    position += increment;
    return (void *)old;
}

#ifdef CONSTRUCTED
static uintptr_t chosen;
__attribute__((constructor)) static void choose(void) { *(volatile uintptr_t *)&chosen = (uintptr_t)end; }
#endif

void *_sbrk(ptrdiff_t increment)
{
    uintptr_t start = (uintptr_t)end;
#if defined BELOW_STACK
    return move(start, (uintptr_t)_estack - (uintptr_t)_Min_Stack_Size, increment);
#elif defined BETWEEN_SYMBOLS
    return move((uintptr_t)__heap_start, (uintptr_t)__heap_end, increment);
#elif defined CONSTANT
    return move(start, start + CONSTANT, increment);
#elif defined ELSEWHERE
    return move(0x70000000, 0x70100000, increment);
#elif defined STACK_POINTER
    return move(start, (uintptr_t)&start, increment);
#elif defined ROUNDING
    return move(start, start + 0x40000, increment > 0x40000 ? increment : (increment + 15) & -16);
#elif defined ARRAY
    static char heap[20001];
    return move((uintptr_t)heap, (uintptr_t)heap + sizeof heap, increment);
#elif defined CLEARING
    char *old = move(start, start + 0x20000, increment);
    for (ptrdiff_t index = 0; old != FAILED && index < increment; index++)
        old[index] = 0;
    return old;
#elif defined CONSTRUCTED
    return chosen ? move(chosen, chosen + 0x20000, increment) : FAILED;
#elif defined FAULTY_NO_LIMIT
    return move(start, UINTPTR_MAX, increment);
#elif defined FAULTY_LATE_CHECK
    return position > (uintptr_t)__heap_end ? FAILED : move(start, UINTPTR_MAX, increment);
#elif defined FAULTY_ONE_OVER
    return move((uintptr_t)__heap_start, (uintptr_t)__heap_end + 1, increment);
#elif defined FAULTY_NULL_AT_STACK
    void *old = move(start, (uintptr_t)&start, increment);
    return old == FAILED ? NULL : old;
#elif defined FAULTY_DEAF_TO_SHRINKS
    return move(start, start + 0x20000, increment < 0 ? 0 : increment);
#elif defined FAULTY_ROUNDS_DOWN
    return move(start, start + 0x20000, increment & -8);
#elif defined FAULTY_MOVES_ON_FAILURE
    void *old = move(start, start + 0x20000, increment);
    position += old == FAILED ? increment : 0;
    return old;
#endif
}
