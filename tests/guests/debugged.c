/* A program to debug. Its argument chooses how it goes wrong. */
#include <stdlib.h>

static volatile unsigned laps;

__attribute__((noinline)) void poke(volatile char *block, int index)
{
    block[index] = 1;
}

int main(int argc, char **argv)
{
    char *block = malloc(16);
    switch (argc > 1 ? argv[1][0] : 0) {
    case 'u':
        free(block);
        poke(block, 12);
        return 0;
    case 'd':
        free(block);
        break;
    case 'n':
        poke(block, 0);
        break;
    case 'l':
        for (;;)
            laps++;
    }
    free(block);
    return 3;
}
