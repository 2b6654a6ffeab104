/* ARM Linux without a C library: the kernel's helpers, and a malloc that only ever maps. */
#include <stddef.h>

enum { EXIT = 1, MUNMAP = 91, MMAP2 = 192, SET_TLS = 0xf0005, HEADER = 8 };

static inline __attribute__((always_inline)) long call(long number, long first, long second)
{
    register long r0 __asm__("r0") = first, r1 __asm__("r1") = second;
    register long r2 __asm__("r2") = 3, r3 __asm__("r3") = 0x22, r7 __asm__("r7") = number;
    __asm__ volatile("svc 0" : "+r"(r0) : "r"(r1), "r"(r2), "r"(r3), "r"(r7) : "memory");
    return r0;
}

__attribute__((noinline)) void *malloc(size_t size)
{
    if (size > 0x7fffffff)
        return NULL;
    size_t *pages = (size_t *)call(MMAP2, 0, size + HEADER);
    if ((size_t)pages > -4096u)
        return NULL;
    *pages = size + HEADER;
    return (char *)pages + HEADER;
}

__attribute__((noinline)) void free(void *block)
{
    if (block)
        call(MUNMAP, (long)block - HEADER, *(size_t *)((char *)block - HEADER));
}

int main(void)
{
    long (*thread_pointer)(void) = (void *)0xffff0fe0;
    int (*swap)(int, int, int *) = (void *)0xffff0fc0;
    int *word = malloc(sizeof *word);
    int right = swap(1, 2, word) && !swap(0, 3, word) && *word == 3 && thread_pointer() == 1234;
    free(word);
    return !right;
}

void _start(void)
{
    call(SET_TLS, 1234, 0);
    call(EXIT, main(), 0);
}
