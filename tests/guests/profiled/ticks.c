/* Misuses of the tick. The argument's first letter chooses what the handler does. */
#include <plan9.h>
#include <stdio.h>
#include <tick.h>

static volatile int ticks;
static char action;

static void on_tick(void *registers, char *note)
{
    (void)registers, (void)note;
    ticks++;
    if (action == 'c')
        *(volatile int *)8 = 1;
    if (action == 's')
        plan9_sleep(1);
    if (action == 'o')
        plan9_tick(0, TICK_TO_RUNNING);
    while (action == 'l')
        ticks++;
    plan9_noted(action == 'd');
}

int main(int argc, char **argv)
{
    action = argv[argc - 1][0];
    if (plan9_tick(99, TICK_TO_RUNNING) != -1 || plan9_tick(1000, 3) != -1)
        return 1;
    if (action != 'n')
        plan9_notify(on_tick);
    plan9_masktick(action == 'm');
    plan9_tick(1000, TICK_TO_RUNNING);
    for (volatile int round = 0; round < 3000; round++)
        ;
    plan9_tick(0, TICK_TO_RUNNING);
    puts(ticks > 1 ? "many" : ticks ? "one" : "none");
    return 0;
}
