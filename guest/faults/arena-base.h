/* A sound arena in replaceable steps.

   Memory below `bloc` is live or in a hole, and holes are listed by address. The kernel has
   granted everything below `granted`. What is not live is zero, but for each hole's header. */
#include <stdbool.h>
#include <string.h>

#include "../arenas/arena.h"
#include "steps.h"

struct hole {
    struct hole *next;
    uintptr_t size;
};

uintptr_t bloc;
static uintptr_t granted;
static struct hole *holes;

static char *end_of(struct hole *hole) { return (char *)hole + hole->size; }

static uintptr_t sound_first_address(void) { return round_to_page((uintptr_t)end); }
REPLACEABLE(first_address);

/* 0 refuses the request, which covers the sizes whose rounding wraps. */
static uintptr_t sound_size_to_take(uintptr_t n) { return round_to_page(n); }
REPLACEABLE(size_to_take);

static uintptr_t sound_size_to_free(uintptr_t n) { return round_to_page(n); }
REPLACEABLE(size_to_free);

static bool sound_raise_break(uintptr_t top)
{
    if (brk_((void *)top) < 0)
        return false;
    granted = top;
    return true;
}
REPLACEABLE(raise_break);

static bool sound_make_room(uintptr_t n)
{
    return n <= UINTPTR_MAX - bloc && (bloc + n <= granted || STEP(raise_break)(bloc + n));
}
REPLACEABLE(make_room);

/* The link to the first hole that is large enough, or the list's last link. */
static struct hole **sound_find_hole(uintptr_t n)
{
    struct hole **link = &holes;
    while (*link && (*link)->size < n)
        link = &(*link)->next;
    return link;
}
REPLACEABLE(find_hole);

static void *sound_take_whole(struct hole **link)
{
    struct hole *hole = *link;
    *link = hole->next;
    return memset(hole, 0, sizeof *hole);
}
REPLACEABLE(take_whole);

static void *sound_take_part(struct hole *hole, uintptr_t n)
{
    hole->size -= n;
    return end_of(hole);
}
REPLACEABLE(take_part);

static void sound_clear(void *block, uintptr_t n) { memset(block, 0, n); }
REPLACEABLE(clear);

static bool sound_touches_next(struct hole *hole) { return end_of(hole) == (char *)hole->next; }
REPLACEABLE(touches_next);

/* Gives the highest hole back to the cursor, if it reaches that far. */
static void sound_retreat(struct hole **highest)
{
    if (end_of(*highest) == (char *)bloc)
        bloc = (uintptr_t)sound_take_whole(highest);
}
REPLACEABLE(retreat);

void initBloc(void) { bloc = granted = STEP(first_address)(); }

void *sysAlloc(uintptr_t n, uint64_t *stat)
{
    (void)stat;
    if (!(n = STEP(size_to_take)(n)))
        return NULL;
    struct hole **link = STEP(find_hole)(n);
    if (*link)
        return (*link)->size == n ? STEP(take_whole)(link) : STEP(take_part)(*link, n);
    if (!STEP(make_room)(n))
        return NULL;
    bloc += n;
    return (void *)(bloc - n);
}

void sysFree(void *block, uintptr_t n, uint64_t *stat)
{
    (void)stat;
    if (!(n = STEP(size_to_free)(n)))
        return;
    STEP(clear)(block, n);

    struct hole *freed = block, **link = &holes;
    while (*link && *link < freed)
        link = &(*link)->next;
    *freed = (struct hole){*link, n};
    *link = freed;

    for (link = &holes; (*link)->next;) {
        struct hole *hole = *link;
        if (STEP(touches_next)(hole)) {
            hole->size += hole->next->size;
            sound_take_whole(&hole->next);
        } else {
            link = &hole->next;
        }
    }
    STEP(retreat)(link);
}
