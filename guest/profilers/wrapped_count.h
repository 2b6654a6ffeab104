/* A program late in its life, whose next thousand allocations take the total past 2^31.

   Two billion calls would take days here, so the counters are wound forward. The argument is how
   many blocks site X has made and freed. */
#include "heap_profiler.h"

enum { X_SIZE = 16, Y_SIZE = 32 };

static NOINLINE void *profiled_malloc(size_t size)
{
    void *block = malloc(size);
    record_malloc(CALL_SITE, block, size);
    return block;
}

static void profiled_free(void *block, size_t size)
{
    record_free(block, size);
    free(block);
}

static NOINLINE void *site_x(void) { return profiled_malloc(X_SIZE); }
static NOINLINE void *site_y(void) { return profiled_malloc(Y_SIZE); }

/* Makes and frees one block at a new site, and counts it `times` times. */
static void wind_forward(void *(*site)(void), size_t size, uint64_t times)
{
    profiled_free(site(), size);
    counters[site_count - 1] = (struct counters){times, times, times * size, times * size};
}

int main(int argc, char **argv)
{
    wind_forward(site_x, X_SIZE, argc > 1 ? strtoul(argv[1], NULL, 0) : 1500000000);
    wind_forward(site_y, Y_SIZE, 647483000);
    for (int number = 0; number < 1000; number++) {
        void *block = site_y();
        if (number >= 10)
            profiled_free(block, Y_SIZE);
    }
    dump_profile(counters, "heapprofile");
    return 0;
}
