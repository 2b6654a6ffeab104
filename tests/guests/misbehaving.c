/* An arena that dies in the way that the size chooses. Its main takes that size as a digit. */
#include <plan9.h>
#include <stdio.h>
#include <stdlib.h>

static int recurse(volatile int *above)
{
    volatile int frame[1000];
    frame[0] = *above;
    return recurse(frame) + frame[1];
}

void *sysAlloc(uintptr_t n)
{
    static volatile int spins;
    static int *volatile nothing;
    switch (n) {
    case 1:
        for (;;) spins++;
    case 2:
        *(volatile int *)0x7eadbee0 = 1;
        break;
    case 3:
#ifdef __i386__
        __asm__ volatile(".byte 0x0f, 0x44, 0xc0"); /* cmove, from the Pentium Pro */
#else
        __asm__ volatile(".inst 0xe6bf0f30"); /* rev, from ARMv6 */
#endif
        break;
    case 4:
        spins = *nothing;
        break;
    case 5:
        spins = recurse(&spins);
        break;
    case 6:
        *(volatile char *)sysAlloc = 0;
        break;
    case 7:
        ((void (*)(void))nothing)();
        break;
    case 8:
        exit(3);
    case 9:
        puts("\033[2Jspinning");
        for (;;) spins++;
    case 10:
        for (int i = 0; i < 600; i++)
            plan9_pwrite(1, (char *)sysAlloc, 4096 - (uintptr_t)sysAlloc % 4096, -1, -1);
    }
    return NULL;
}

void sysFree(void *v, uintptr_t n) {}

int main(int argc, char **argv) { sysAlloc(argv[1][0] - '0'); }
