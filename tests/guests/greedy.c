/* The first letter of the argument names what it uses without end. */
#include <plan9.h>

enum { RFPROC = 1 << 4, RFMEM = 1 << 5 };

static volatile int32_t never;

static void fork_with_a_deep_stack(void)
{
    volatile char frame[2 << 20];
    frame[never] = 1;
    while (plan9_rfork(RFPROC | RFMEM) != 0)
        ;
    plan9_semacquire(&never, frame[never]);
}

int main(int argc, char **argv)
{
    if (argc > 1 && argv[1][0] == 's')
        fork_with_a_deep_stack();
    for (;;)
        plan9_pwrite(1, ".", 1, -1, -1);
}
