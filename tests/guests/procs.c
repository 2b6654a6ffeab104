/* The first letter of the argument names a use of the kernel. */
#include <plan9.h>
#include <stdio.h>

enum { RFPROC = 1 << 4, RFMEM = 1 << 5, NCONT = 0, NDFLT = 1 };

static volatile int32_t done, never;
static volatile int shared, faults, zero;

static void stacks(void)
{
    volatile int private = 1;
    if (plan9_rfork(RFPROC | RFMEM) == 0) {
        private = shared = 2;
        plan9_semrelease(&done, 1);
        plan9_exits(NULL);
    }
    plan9_semacquire(&done, 1);
    printf("private %d shared %d\n", private, shared);
}

static void shrink(const char *when)
{
    char error[128] = "";
    brk_(end + 0x10000);
    if (brk_(end) < 0)
        plan9_errstr(error, sizeof error);
    printf("%s: %s\n", when, *error ? error : "shrunk");
}

static void breaks(void)
{
    shrink("alone");
    if (plan9_rfork(RFPROC | RFMEM) == 0) {
        plan9_semacquire(&done, 1);
        plan9_exits(NULL);
    }
    shrink("together");
    plan9_semrelease(&done, 1);
    plan9_sleep(1);
    shrink("alone again");
}

/* Only preemption lets the child run. */
static void wait_by_spinning(void)
{
    if (plan9_rfork(RFPROC | RFMEM) == 0) {
        shared = 1;
        plan9_exits(NULL);
    }
    while (!shared)
        ;
    puts("released");
}

/* It resumes at the faulting instruction twice, and then gives up. */
static void handler(void *registers, char *note)
{
    (void)registers;
    puts(note);
    plan9_noted(++faults < 3 ? NCONT : NDFLT);
}

int main(int argc, char **argv)
{
    char line[16];
    switch (argc > 1 ? argv[1][0] : 0) {
    case 's': stacks(); break;
    case 'b': breaks(); break;
    case 'w': wait_by_spinning(); break;
    case 'h': plan9_notify(handler); /* fall through */
    case 'c': return *(volatile int *)(uintptr_t)zero;
    case 'q': plan9_notify(handler); return argc / zero;
    case 'a': return plan9_pwrite(1, (void *)8, 4, -1, -1);
    case 'd': plan9_rfork(RFPROC | RFMEM); return plan9_semacquire(&never, 1);
    case 'l': for (;;) shared++;
    case 'f': for (;;) plan9_rfork(RFPROC | RFMEM);
    case 'i': plan9_pwrite(1, "ready\n", 6, -1, -1); return plan9_pread(0, line, 16, -1, -1);
    }
    return 0;
}
