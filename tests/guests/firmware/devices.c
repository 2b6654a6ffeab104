/* Firmware whose malloc needs one constructor, while another waits for a device. */
#include <stddef.h>

extern char _end[], _estack[];
static char *volatile next;

__attribute__((constructor)) static void start_uart(void) { *(volatile int *)0x40004400 = 1; }
__attribute__((constructor)) static void start_heap(void) { next = _end; }

/* It takes the RAM that the linker script left, and asks nobody. */
void *malloc(size_t size)
{
    /* An RTOS reads the core's interrupt state on entering a critical section. */
    if (*(volatile int *)0xE000ED04 || size > (size_t)(_estack - 0x1000 - next))
        return NULL;
    char *block = next;
    next += (size + 7) & -8;
    return block;
}

void free(void *block) { (void)block; }

int main(void) { return 0; }
