/* Sound heaps whose limits look like faults. DESIGN chooses one, and FAULTY spoils it. */
#include <assert.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

enum { SLOTS = 1, TWO_ARRAYS, CLASSES, QUARANTINE, PAINTED, PAIRWISE };
#ifndef FAULTY
#define FAULTY 0
#endif

struct cell { struct cell *next; size_t size; };
static struct cell *idle[8];

static void push(struct cell **list, struct cell *cell) { cell->next = *list, *list = cell; }

static void *pop(struct cell **list)
{
    struct cell *cell = *list;
    return cell ? *list = cell->next, cell : NULL;
}

/* Blocks of 16 bytes, and with TWO_ARRAYS a few more in reserve. */
static void *take_slot(size_t size)
{
    static _Alignas(8) char first[100][16], reserve[4][16];
    static size_t used;
    if (size > 16 || idle[0])
        return size > 16 ? NULL : pop(idle);
    if (used < 100)
        return first[used++];
    return DESIGN == TWO_ARRAYS && used < 104 + FAULTY ? (char *)reserve + 16 * (used++ - 100) : NULL;
}

/* Powers of two, cut from one array and never traded between sizes. */
static void *take_class(size_t size)
{
    static _Alignas(8) char memory[4096];
    static size_t used;
    size_t class = 0;
    while (class < 8 && 8u << class < size)
        class++;
    struct cell *cell = class < 8 ? pop(&idle[class]) : NULL;
    if (!cell && class < 8 && sizeof *cell + (8u << class) <= sizeof memory - used)
        cell = (struct cell *)(memory + used), used += sizeof *cell + (8u << class);
    return cell ? cell->size = class, cell + 1 : NULL;
}

/* First fit over the break, with no splitting. */
static void *take_fit(size_t size)
{
    if (size > 1u << 30)
        return NULL;
    for (struct cell **link = idle; *link; link = &(*link)->next)
        if ((*link)->size >= size)
            return (struct cell *)pop(link) + 1;
    size_t padding = -(uintptr_t)sbrk(0) % 8;
    char *memory = sbrk(padding + sizeof(struct cell) + size);
    struct cell *cell = (struct cell *)(memory + padding);
    return memory == (char *)-1 ? NULL : (cell->size = size, cell + 1);
}

void *malloc(size_t size)
{
    static volatile char canvas[DESIGN == PAINTED ? 1 << 20 : 1];
    static volatile size_t made, work;
    for (size_t at = 0; !made && at < sizeof canvas; at++)
        canvas[at] = 1;
    for (size_t pair = 0; DESIGN == PAIRWISE && pair < made * made; pair++)
        work++;
    made++;
    if (DESIGN == SLOTS || DESIGN == TWO_ARRAYS)
        return take_slot(size);
    return DESIGN == CLASSES ? take_class(size) : take_fit(size);
}

void free(void *block)
{
    static struct cell *held[100];
    static size_t turn;
    struct cell *cell = (struct cell *)block - 1;
    if (!block || (FAULTY && DESIGN != TWO_ARRAYS))
        return;
    if (DESIGN == QUARANTINE) {
        struct cell *oldest = held[turn];
        held[turn] = cell, turn = (turn + 1) % 100;
        if (oldest)
            push(idle, oldest);
    } else if (DESIGN == SLOTS || DESIGN == TWO_ARRAYS) {
        push(idle, block);
    } else {
        push(&idle[DESIGN == CLASSES ? cell->size : 0], cell);
    }
}
