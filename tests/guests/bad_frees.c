/* A program that misuses a sound arena in the way that its argument chooses. */
#define main unused_main
#include "../../../guest/arenas/arena-rounded.c"
#undef main

int main(int argc, char **argv)
{
    uint64_t stat;
    initBloc();
    char *block = sysAlloc(5000, &stat);
    switch (argv[1][0]) {
    case 't':
        sysFree(block, 5000, &stat); /* first */
        sysFree(block, 5000, &stat); /* twice */
        return 0;
    case 'i':
        sysFree(block + 8, 5000, &stat); /* inside */
        return 0;
    case 'n':
        sysFree(argv, 1, &stat); /* never */
        return 0;
    case 's':
        sysFree(block, 100, &stat); /* size */
        return 0;
    }
    sysFree(block, 8192, &stat);
}
