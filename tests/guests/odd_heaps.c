/* Sound heaps that keep freed memory in unusual ways. DESIGN chooses one. With LEAK, free forgets
   the blocks whose size is from 200 to 256. */
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#define ALIGN 8
#include "../../guest/shapes/pool.h"

enum { CACHED = 1, SLABS, CHUNKED, BUDDY, RING, RESET, SHUFFLED, STACK, TOP_APART, NEVER_FREES };
enum { SIZE = 32768, PAGE = 2048, PAGES = SIZE / PAGE };
#ifndef LEAK
#define LEAK 0
#endif

/* Every design keeps this in front of the caller's block. */
struct item { struct item *next; size_t size; };
static _Alignas(PAGE) char memory[SIZE];
static struct pool pool;
static struct item *lists[32];
static size_t used, live;

static void push(struct item **list, struct item *item) { item->next = *list, *list = item; }

static struct item *pop(struct item **list)
{
    struct item *item = *list;
    return item ? *list = item->next, item : NULL;
}

static unsigned order_of(size_t size) { return size <= 16 ? 4 : 32 - __builtin_clz(size - 1); }

/* A heap that merges, behind lists of small blocks that never go back to it. */
static void *take_cached(size_t size)
{
    if (!pool.first)
        pool_init(&pool, memory, SIZE);
    void *cached = size <= 128 ? pop(&lists[size / 8]) : NULL;
    return cached ? cached : pool_allocate(&pool, ALIGN, size);
}

/* Pages of equal slots, with a tail to spare. An empty page may serve any class. */
struct slab { struct item *idle; unsigned order, live; char rest[52]; };

static void *take_slot(size_t size)
{
    unsigned order = order_of(size);
    struct slab *empty = NULL;
    for (size_t page = 0; order <= 10 && page < PAGES; page++) {
        struct slab *slab = (struct slab *)(memory + page * PAGE);
        if (slab->live && slab->order == order && slab->idle)
            return slab->live++, pop(&slab->idle);
        empty = slab->live ? empty : slab;
    }
    if (!empty)
        return NULL;
    *empty = (struct slab){.order = order, .live = 1};
    for (size_t at = sizeof *empty; at + (1u << order) <= PAGE; at += 1u << order)
        push(&empty->idle, (struct item *)((char *)empty + at));
    return pop(&empty->idle);
}

/* Pieces of the break, each of which merges only within itself. */
static void *take_chunked(size_t size)
{
    static struct chunk { struct chunk *next; struct pool pool; int padding; } *chunks;
    for (struct chunk *chunk = chunks; chunk; chunk = chunk->next) {
        void *block = pool_allocate(&chunk->pool, ALIGN, size);
        if (block)
            return block;
    }
    size_t skip = -(uintptr_t)sbrk(0) % 8, bytes = size + PAGE;
    char *more = sbrk(skip + bytes);
    if (more == (char *)-1)
        return NULL;
    struct chunk *chunk = (struct chunk *)(more + skip);
    pool_init(&chunk->pool, (char *)(chunk + 1), bytes - sizeof *chunk);
    chunk->next = chunks, chunks = chunk;
    return pool_allocate(&chunk->pool, ALIGN, size);
}

static void *take_buddy(unsigned order)
{
    if (!used++)
        push(&lists[order_of(SIZE)], (struct item *)memory);
    if (lists[order] || order >= order_of(SIZE))
        return pop(&lists[order]);
    char *both = take_buddy(order + 1);
    if (both)
        push(&lists[order], (struct item *)(both + (1u << order)));
    return both;
}

static void give_buddy(struct item *item, unsigned order)
{
    char *buddy = memory + (((char *)item - memory) ^ 1u << order);
    for (struct item **link = &lists[order]; *link; link = &(*link)->next)
        if ((char *)*link == buddy)
            return give_buddy(pop(link) < item ? (struct item *)buddy : item, order + 1);
    push(&lists[order], item);
}

/* Equal slots, searched from where the last search ended. */
static void *take_in_turn(size_t size)
{
    for (size_t tried = 0; size <= 512 && tried < SIZE / 512; tried++) {
        struct item *item = (struct item *)(memory + used++ % (SIZE / 512) * 512);
        if (!item->size)
            return item;
    }
    return NULL;
}

static void *carve(size_t size) { return size <= SIZE - used ? memory + (used += size) - size : NULL; }

/* First fit over a row of blocks that merge, below a top that only its last block returns to. */
static void *take_below_top(size_t size)
{
    for (char *at = memory; at < memory + used; at += (size_t)((struct item *)at)->next) {
        struct item *item = (struct item *)at, *next;
        while (!item->size && (char *)(next = (void *)(at + (size_t)item->next)) < memory + used && !next->size)
            item->next = (void *)((size_t)item->next + (size_t)next->next);
        if (!item->size && (size_t)item->next >= size)
            return item;
    }
    struct item *item = carve(size);
    return item ? item->next = (void *)size, item : NULL;
}

static void *take(size_t size)
{
    void *reused = DESIGN == RESET || DESIGN == SHUFFLED ? pop(&lists[order_of(size)]) : NULL;
    switch (DESIGN) {
    case CACHED: return take_cached(size);
    case SLABS: return take_slot(size);
    case CHUNKED: return take_chunked(size);
    case BUDDY: return take_buddy(order_of(size));
    case TOP_APART: return take_below_top(size);
    case RING: return take_in_turn(size);
    case RESET: case SHUFFLED: return reused ? reused : carve(1u << order_of(size));
    }
    struct item *item = carve(size);
    if (item && DESIGN == STACK)
        push(lists, item);
    return item;
}

void *malloc(size_t size)
{
    size_t whole = sizeof(struct item) + (size + 7) / 8 * 8;
    struct item *item = size < SIZE - sizeof *item ? take(whole) : NULL;
    return item ? live++, item->size = whole, item + 1 : NULL;
}

/* Sixteen freed blocks wait, and one of them, chosen by chance, leaves for each that comes. */
static void give_shuffled(struct item *item)
{
    static struct item *waiting[16];
    static uint32_t chance;
    chance = chance * 1664525 + 1013904223;
    struct item *leaving = waiting[chance >> 28];
    waiting[chance >> 28] = item;
    if (leaving)
        push(&lists[order_of(leaving->size)], leaving);
}

void free(void *block)
{
    struct item *item = (struct item *)block - 1;
    if (DESIGN == NEVER_FREES || !block || (LEAK && item->size > 200 && item->size <= 264))
        return;
    if (DESIGN == CACHED && item->size <= 128) {
        push(&lists[item->size / 8], item);
    } else if (DESIGN == CACHED || DESIGN == CHUNKED) {
        pool_free((char *)item);
    } else if (DESIGN == SLABS) {
        struct slab *slab = (struct slab *)((uintptr_t)item & -PAGE);
        slab->live--, push(&slab->idle, item);
    } else if (DESIGN == BUDDY) {
        give_buddy(item, order_of(item->size));
    } else if (DESIGN == SHUFFLED) {
        give_shuffled(item);
    } else if (DESIGN == RESET && --live) {
        push(&lists[order_of(item->size)], item);
    } else if (DESIGN == RESET) {
        used = 0, memset(lists, 0, sizeof lists);
    } else {
        item->size = 0;
        if (DESIGN == TOP_APART && (char *)item + (size_t)item->next == memory + used)
            used = (char *)item - memory;
        while (DESIGN == STACK && lists[0] && !lists[0]->size)
            used = (char *)pop(lists) - memory;
    }
}
