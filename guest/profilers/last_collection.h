/* A profiler that publishes its counters only when the program collects, as Go's does.

   The argument is the size of a buffer, which decides where among the small blocks that falls. */
#include <string.h>

#include "heap_profiler.h"

#ifndef DEFAULT_BUFFER
#define DEFAULT_BUFFER 65536
#endif

enum { COLLECT_EVERY = 65536, SMALL_BLOCKS = 1024, SMALL = 32 };

static struct counters published[SITES];
static size_t since_collection;

static void before_dump(void);

static void collect(void)
{
    memcpy(published, counters, sizeof published);
    since_collection = 0;
}

/* A block that is not kept is garbage at once. */
static NOINLINE void new_object(size_t size, int kept)
{
    void *block = malloc(size);
    record_malloc(CALL_SITE, block, size);
    if (!kept) {
        record_free(block, size);
        free(block);
    }
    if ((since_collection += size) >= COLLECT_EVERY)
        collect();
}

static NOINLINE void new_buffer(size_t size) { new_object(size, 1); }
static NOINLINE void site_m(int number) { new_object(SMALL, number % 4 == 0); }

int main(int argc, char **argv)
{
    new_buffer(argc > 1 ? strtoul(argv[1], NULL, 0) : DEFAULT_BUFFER);
    for (int number = 0; number < SMALL_BLOCKS; number++)
        site_m(number);
    before_dump();
    dump_profile(published, "heap/2");
    return 0;
}
