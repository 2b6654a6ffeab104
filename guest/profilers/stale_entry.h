/* A free and then a malloc at one address, both made while the program is busy.

   The argument is the size of that malloc. With 0, the program stops after the free. */
#include <malloc.h>

#include "heap_profiler.h"

#ifndef DEFAULT_SIZE
#define DEFAULT_SIZE 1024
#endif

static int busy;
static int skips_this_call(void);

/* An allocator with one size of slot, so that any request can get a freed address again. */
enum { SLOTS = 8, SLOT_SIZE = 8192 };
static _Alignas(8) char slots[SLOTS][SLOT_SIZE];
static size_t sizes[SLOTS];

static size_t *size_of(void *block) { return &sizes[((char *)block - slots[0]) / SLOT_SIZE]; }

void *malloc(size_t size)
{
    for (int slot = 0; slot < SLOTS && size <= SLOT_SIZE; slot++)
        if (!sizes[slot]) {
            sizes[slot] = size ? size : 1;
            return slots[slot];
        }
    return NULL;
}

void free(void *block)
{
    if (block)
        *size_of(block) = 0;
}

static NOINLINE void *profiled_malloc(size_t size)
{
    void *block = malloc(size);
    if (!skips_this_call())
        record_malloc(CALL_SITE, block, size);
    return block;
}

static NOINLINE void profiled_free(void *block)
{
    if (!skips_this_call())
        record_free(block, *size_of(block));
    free(block);
}

static NOINLINE void *site_k(void) { return profiled_malloc(4096); }
static NOINLINE void *site_a(void) { return profiled_malloc(64); }
static NOINLINE void *site_c(void) { return profiled_malloc(128); }
static NOINLINE void *site_b(size_t size) { return profiled_malloc(size); }

int main(int argc, char **argv)
{
    size_t size = argc > 1 ? strtoul(argv[1], NULL, 0) : DEFAULT_SIZE;

    site_k();
    void *first = site_a();
    for (int more = 0; more < 3; more++)
        site_a();

    busy = 1;
    profiled_free(first);
    busy = 0;

    if (size) {
        profiled_free(site_c());
        busy = 1;
        void *block = site_b(size);
        busy = 0;
        profiled_free(block);
    }
    dump_profile(counters, "heap/2");
    return 0;
}
