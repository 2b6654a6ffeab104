/* Allocations from known stacks: through an inlined function, a recursion and a wrapper. */
#include <stdio.h>
#include <stdlib.h>

#define NOINLINE __attribute__((noinline))

static void *volatile kept;

static inline __attribute__((always_inline)) void push(void) { kept = malloc(24); }

static NOINLINE void fill(void)
{
    push();
    kept = NULL;
}

static NOINLINE void descend(int depth)
{
    if (depth)
        descend(depth - 1);
    else
        kept = calloc(4, 25);
    kept = NULL;
}

static NOINLINE void burst(void)
{
    kept = malloc(1000);
    kept = realloc(kept, 5000);
    free(kept);
    kept = NULL;
}

/* The array gives it a frame that it must set up and take down. */
static NOINLINE int leaf(int seed)
{
    volatile int words[8];
    words[seed & 7] = seed;
    return words[seed & 7];
}

static NOINLINE int middle(int seed)
{
    volatile int words[8];
    words[seed & 7] = leaf(seed);
    return words[seed & 7] + 1;
}

int main(void)
{
    static volatile int depth = 2, rounds = 3000;
    int sum = 0;
    fill();
    burst();
    descend(depth);
    for (int round = 0; round < rounds; round++)
        sum += middle(round);
    printf("%d\n", sum);
    return 0;
}
