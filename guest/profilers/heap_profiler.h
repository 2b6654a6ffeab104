/* A small heap profiler: counters for each call site, and a table from address to site.

   A guest may define COUNT and PRINTED_COUNT, the types in which objects are counted and shown. */
#include <assert.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifndef COUNT
#define COUNT uint64_t
#define PRINTED_COUNT int64_t
#endif

#define NOINLINE __attribute__((noinline))
#define CALL_SITE __builtin_return_address(0)

enum { SITES = 8, ENTRIES = 1024 };

struct counters {
    COUNT allocs, frees;
    uint64_t allocated, freed;
};

static void *sites[SITES];
static struct counters counters[SITES];
static int site_count;

static struct entry {
    void *block;
    struct counters *owner;
} entries[ENTRIES];
static int entry_count;

static void record_malloc(void *site, void *block, size_t size)
{
    int index = 0;
    while (index < site_count && sites[index] != site)
        index++;
    assert(block && index < SITES && entry_count < ENTRIES);
    if (index == site_count)
        sites[site_count++] = site;
    counters[index].allocs++;
    counters[index].allocated += size;
    entries[entry_count++] = (struct entry){block, &counters[index]};
}

/* The newest entry for an address is the one that counts. */
static void record_free(void *block, size_t size)
{
    int index = entry_count - 1;
    while (index >= 0 && entries[index].block != block)
        index--;
    if (index < 0)
        return;
    entries[index].owner->frees++;
    entries[index].owner->freed += size;
    for (entry_count--; index < entry_count; index++)
        entries[index] = entries[index + 1];
}

static void print_counters(const struct counters *of)
{
    long long live = (PRINTED_COUNT)(of->allocs - of->frees), ever = (PRINTED_COUNT)of->allocs;
    printf("%lld: %lld [%lld: %lld] @ ", live, (long long)(of->allocated - of->freed), ever,
           (long long)of->allocated);
}

/* Writes legacy heap text, from a table with counters for each site. */
static void dump_profile(const struct counters *table, const char *kind)
{
    struct counters total = {0};
    for (const struct counters *each = table; each < table + site_count; each++) {
        total.allocs += each->allocs, total.allocated += each->allocated;
        total.frees += each->frees, total.freed += each->freed;
    }
    printf("heap profile: ");
    print_counters(&total);
    puts(kind);
    for (int index = 0; index < site_count; index++) {
        print_counters(&table[index]);
        printf("%p\n", sites[index]);
    }
}
