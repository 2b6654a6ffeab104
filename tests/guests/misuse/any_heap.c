/* A program for any allocator, whose calls a header defines: SET_UP(), ALLOC(size), FREE(block,
   size) and perhaps REALLOC(block, old_size, size). Its argument chooses what it does. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SLOTS = 24, SIZE = 48 };

static char *volatile kept[4096];
static size_t sizes[SLOTS];

static unsigned next_random(void)
{
    static unsigned state = 1;
    return (state = state * 1664525 + 1013904223) >> 8;
}

static int holds(const char *block, size_t size, int fill)
{
    for (size_t i = 0; i < size; i++)
        if (block[i] != fill)
            return 0;
    return 1;
}

/* Sound use, of far more memory in all than a small heap has. */
static int churn(void)
{
    for (int round = 0; round < 3000; round++) {
        int slot = next_random() % SLOTS;
        size_t size = 1 + next_random() % SIZE;
        char *block = kept[slot];
        if (block && !holds(block, sizes[slot], slot))
            return 2;
#ifdef REALLOC
        if (block && round % 3 == 0) {
            if (!(kept[slot] = block = REALLOC(block, sizes[slot], size)))
                return 3;
            if (!holds(block, size < sizes[slot] ? size : sizes[slot], slot))
                return 4;
            memset(block, slot, sizes[slot] = size);
            continue;
        }
#endif
        if (block) {
            FREE(block, sizes[slot]);
            kept[slot] = NULL;
        } else if ((kept[slot] = block = ALLOC(size))) {
            memset(block, slot, sizes[slot] = size);
        } else {
            return 5;
        }
    }
    return 0;
}

static int fill(void)
{
    int count = 0;
    puts("filling");
    while (count < 4096 && (kept[count] = ALLOC(SIZE)))
        memset(kept[count++], 1, SIZE);
    printf("%d blocks\n", count);
    while (count--)
        FREE(kept[count], SIZE);
    return 0;
}

/* Each misuse is reported, and the run goes on to the next. */
static int misuse(void)
{
    char *volatile first = ALLOC(SIZE), *volatile second = ALLOC(SIZE);
    kept[0] = ALLOC(SIZE); /* leak */
    second[SIZE] = 1; /* overrun */
    FREE(first, SIZE);
    kept[0] = ALLOC(SIZE);
    first[5] = 1; /* use-after-free */
    FREE(first, SIZE); /* bad-free */
    FREE(second, SIZE);
    return 0;
}

int main(int count, char **arguments)
{
    SET_UP();
    (void)count;
    return !strcmp(arguments[1], "churn") ? churn() : !strcmp(arguments[1], "fill") ? fill() : misuse();
}
