/* A sound arena: a high-water mark, a sorted and merged free list, clearing and overflow checks.

   Memory from the start of the heap to `bloc` is live or on the free list. Memory from `bloc` to
   `high_water` is the kernel's grant, not yet handed out. All memory that is not live is zero,
   but for the header at the start of each hole. */
#include <string.h>

#include "arena.h"

struct hole {
    struct hole *next;
    uintptr_t size;
};
_Static_assert(sizeof(struct hole) <= PAGE, "the smallest hole must hold its header");

uintptr_t bloc;
static uintptr_t high_water;
static struct hole *holes;

void initBloc(void) { bloc = high_water = round_to_page((uintptr_t)end); }

static uintptr_t hole_end(const struct hole *hole) { return (uintptr_t)hole + hole->size; }

static void *sbrk(uintptr_t n)
{
    uintptr_t block = bloc;
    if (n > UINTPTR_MAX - block)
        return NULL;
    /* The break only rises, because Plan 9 will not shrink a segment that procs share. */
    if (block + n > high_water) {
        if (brk_((void *)(block + n)) < 0)
            return NULL;
        high_water = block + n;
    }
    bloc = block + n;
    return (void *)block;
}

/* First fit, cut from the hole's high end so that its header stays where it is. */
static void *take_from_holes(uintptr_t n)
{
    for (struct hole **link = &holes, *hole; (hole = *link); link = &hole->next) {
        if (hole->size > n) {
            hole->size -= n;
            return (void *)hole_end(hole);
        }
        if (hole->size == n) {
            *link = hole->next;
            *hole = (struct hole){0};
            return hole;
        }
    }
    return NULL;
}

static void *take(uintptr_t n)
{
    n = round_to_page(n);
    if (n == 0) /* an empty request, or one so large that rounding wrapped */
        return NULL;
    void *block = take_from_holes(n);
    return block ? block : sbrk(n);
}

void *sysAlloc(uintptr_t n, uint64_t *stat)
{
    void *block = take(n);
    if (block)
        *stat += n;
    return block;
}

void *sysReserve(void *hint, uintptr_t n, uint8_t *reserved)
{
    (void)hint;
    *reserved = 1;
    return take(n);
}

static void merge_with_next(struct hole *hole)
{
    struct hole *next = hole->next;
    if (hole_end(hole) == (uintptr_t)next) {
        *hole = (struct hole){next->next, hole->size + next->size};
        *next = (struct hole){0};
    }
}

void sysFree(void *v, uintptr_t n, uint64_t *stat)
{
    *stat -= n;
    n = round_to_page(n);
    if (n == 0)
        return;
    memset(v, 0, n);

    struct hole *hole = v, **link = &holes, **link_before = NULL;
    while (*link && *link < hole) {
        link_before = link;
        link = &(*link)->next;
    }
    *hole = (struct hole){*link, n};
    *link = hole;
    merge_with_next(hole);
    if (link_before && hole_end(*link_before) == (uintptr_t)hole) {
        link = link_before;
        hole = *link;
        merge_with_next(hole);
    }

    if (hole_end(hole) == bloc) {
        bloc = (uintptr_t)hole;
        *link = NULL;
        *hole = (struct hole){0};
    }
}

#include "trace_test.h"
