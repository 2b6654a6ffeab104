/* Each arena's main: the calls that Go's runtime made while its trace tests ran out of memory. */
#include <stdio.h>

enum { BUFFER = 65536 };

static void *new_trace_buffer(uint64_t *stat)
{
    uint32_t *buffer = sysAlloc(BUFFER, stat);
    if (buffer)
        buffer[0] = 1; /* one event */
    return buffer;
}

int main(void)
{
    uint64_t stat = 0;
    uint8_t reserved;

    initBloc();
    sysReserve((void *)0x300000, 806363136, &reserved);
    sysAlloc(262144, &stat);
    sysAlloc(65536, &stat);
    sysAlloc(719996, &stat);

    void *first = new_trace_buffer(&stat);
    void *second = new_trace_buffer(&stat);
    void *third = new_trace_buffer(&stat);
    sysFree(second, BUFFER, &stat);
    sysFree(third, BUFFER, &stat);
    sysFree(first, BUFFER, &stat);

    void *again = new_trace_buffer(&stat);
    if (!again) {
        puts("out of memory");
        return 1;
    }
    printf("the new trace buffer is at %p\n", again);
    return 0;
}
