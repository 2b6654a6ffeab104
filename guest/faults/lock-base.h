/* A sound heap for several threads, in replaceable steps: a list of free cells for each power of
   two, over an array that is set up on first use. One mutex guards it all, unless a guest replaces
   `enter` and `leave`. */
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

#include "steps.h"

enum { SMALLEST = 8, CLASSES = 12 };

struct cell {
    unsigned class;
    struct cell *next;
};

static _Alignas(8) char memory[48 << 10];
static char *volatile fresh, *volatile limit;
static struct cell *volatile lists[CLASSES];
static volatile unsigned cells_in_use;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

/* `leave` is given what `enter` returned. */
static unsigned sound_enter(void) { return pthread_mutex_lock(&mutex); }
REPLACEABLE(enter);

static void sound_leave(unsigned state) { (void)state, pthread_mutex_unlock(&mutex); }
REPLACEABLE(leave);

static void sound_count(int change) { cells_in_use += change; }
REPLACEABLE(count);

static void sound_set_up(void)
{
    unsigned state = STEP(enter)();
    if (!fresh)
        fresh = memory, limit = memory + sizeof memory;
    STEP(leave)(state);
}
REPLACEABLE(set_up);

static size_t bytes_of(unsigned class) { return sizeof(struct cell) + (SMALLEST << class); }

static bool has_room(unsigned class) { return bytes_of(class) <= (size_t)(limit - fresh); }

static struct cell *carve(unsigned class)
{
    struct cell *cell = (struct cell *)fresh;
    fresh += bytes_of(class);
    cell->class = class;
    return cell;
}

/* The lock must be held. */
static struct cell *find(unsigned class)
{
    struct cell *cell = lists[class];
    if (!cell && !has_room(class))
        return NULL;
    STEP(count)(1);
    if (!cell)
        return carve(class);
    lists[class] = cell->next;
    return cell;
}

static struct cell *sound_take(unsigned class)
{
    unsigned state = STEP(enter)();
    struct cell *cell = find(class);
    STEP(leave)(state);
    return cell;
}
REPLACEABLE(take);

static void sound_put(struct cell *cell)
{
    unsigned state = STEP(enter)();
    cell->next = lists[cell->class];
    lists[cell->class] = cell;
    STEP(count)(-1);
    STEP(leave)(state);
}
REPLACEABLE(put);

void *malloc(size_t size)
{
    unsigned class = 0;
    if (size > SMALLEST << (CLASSES - 1))
        return NULL;
    while ((size_t)SMALLEST << class < size)
        class++;
    STEP(set_up)();
    struct cell *cell = STEP(take)(class);
    return cell ? cell + 1 : NULL;
}

void free(void *block)
{
    if (block)
        STEP(put)((struct cell *)block - 1);
}
