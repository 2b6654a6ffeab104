/* One pass over a batch's log, which counts its calls and flags the rows that may break a rule.
   scan.py has the same structure. The guest's columns are only ever used as numbers.

   Each test mirrors a rule in _checks. It may flag too much, because the exact engine decides, but
   it must not flag too little, and it must not flag a sound allocator often. */
#include <stdint.h>

typedef uint32_t u32;

enum { PAGE = 4096, CHUNK = 8 };

typedef struct {
    const u32 *order, *wanted, *extra;
    const intptr_t *starts;
    const u32 *block, *size, *cursor, *fell_to;
    u32 *flags;
    u32 *live_start, *live_end, *live_row, *place;
    u32 cases, has_cursor;
    u32 calls, served, failed, any_flags;
} Scan;

/* The spans of memory are sorted, and the first is empty. */
typedef struct {
    const u32 *span_start, *span_end;
    u32 spans, largest_start, largest_end;
    u32 is_arena, is_go, start, capacity, first_cursor, alignment, small;
} Heap;

/* The live blocks that own bytes, in no order. The places after them end at 0, and so lie below
   everything. None ends above `top`. */
typedef struct {
    u32 *start, *end, *row, *place;
    u32 count, top;
} Live;

#define INLINE static inline __attribute__((always_inline))
#define RARE(condition) __builtin_expect((condition) != 0, 0)

INLINE u32 page_up(u32 n) { return (n + PAGE - 1) & -PAGE; }
INLINE u32 most(u32 a, u32 b) { return a > b ? a : b; }

INLINE u32 is_call(u32 kind, u32 flags) { return CALLS >> kind & !(flags & SKIPPED); }

INLINE void add(Live *live, u32 row, u32 start, u32 end)
{
    u32 place = live->place[row] = live->count++;
    live->start[place] = start, live->end[place] = end, live->row[place] = row;
    live->top = most(live->top, end);
}

INLINE void drop(Live *live, u32 row)
{
    u32 place = live->place[row];
    if (place >= live->count || live->row[place] != row)
        return;
    u32 last = --live->count;
    live->start[place] = live->start[last], live->end[place] = live->end[last];
    live->place[live->row[place] = live->row[last]] = place;
    live->end[last] = 0;
}

/* Whole chunks, so that the loop mostly runs once. */
INLINE int overlaps(const Live *live, u32 start, u32 end)
{
    typedef u32 Chunk __attribute__((vector_size(4 * CHUNK), aligned(4)));
    if (start >= live->top)
        return 0;
    Chunk shared = {0};
    for (u32 i = 0; i < live->count; i += CHUNK)
        shared |= (start < *(Chunk *)(live->end + i)) & (end > *(Chunk *)(live->start + i));
    return __builtin_reduce_or(shared) != 0;
}

/* A level of 0 is none. */
INLINE int any_above(Live *live, const Heap *heap, u32 level)
{
    if (level >= live->top || !level)
        return 0;
    u32 top = 0, top_in_heap = 0;
    for (u32 i = 0; i < live->count; i++) {
        top = most(top, live->end[i]);
        if (live->start[i] - heap->start < heap->capacity)
            top_in_heap = most(top_in_heap, live->end[i]);
    }
    live->top = top;
    return level < top_in_heap;
}

/* Whether a block lies in more than one pool or variable. Nearly all are in the largest. */
INLINE int straddles(const Heap *heap, u32 start, u32 end)
{
    if (start >= heap->largest_start && end <= heap->largest_end)
        return 0;
    u32 span = heap->spans - 1;
    while (span && heap->span_start[span] > start)
        span--;
    return end > heap->span_end[span];
}

INLINE int is_misaligned(const Heap *heap, u32 kind, u32 block, u32 size, u32 asked)
{
    if (kind == MEMALIGN)
        return (block & (asked - 1)) != 0;
    if (!(block & (heap->alignment - 1)) || kind == STEAL)
        return 0;
    /* A small block needs only the alignment of the largest type that fits in it. */
    return size >= heap->alignment || (block & -block) <= size / 2;
}

INLINE u32 held(const Scan *scan, u32 row)
{
    return scan->size[row] & -((scan->block[row] != 0) & !(scan->flags[row] & OUTSIDE));
}

/* The flags that depend on whether the heap could hold a row's request. */
static __attribute__((noinline)) u32 by_size(u32 flags, u32 block, int is_impossible)
{
    u32 harm = OUTSIDE | OUT_OF_BOUNDS | BAD_LIST | UNCOVERED | COVERED_TWICE | FELL | LOWERED;
    if (is_impossible)
        return (flags & ~(OUT_OF_BOUNDS | UNROUNDED)) | (flags & harm ? WRAPPED : 0);
    return flags | (flags & OUTSIDE ? OUT_OF_BOUNDS : 0) | (flags & ODD_REQUEST ? UNROUNDED : 0) |
           (flags & SHRINK_REFUSED && !block ? FAILED_BY_SHRINK : 0);
}

/* What is known of a case so far. `before` is the last cursor. `unfreed` would be the number of
   live blocks, if every call succeeded. */
typedef struct {
    Live live;
    u32 before, unfreed, topmost, freed_topmost;
} Case;

INLINE u32 scan_free(Scan *scan, const Heap *heap, Case *so_far, u32 row, int has_cursor)
{
    u32 ref = scan->order[row] >> REF_SHIFT, block = scan->block[ref];
    so_far->unfreed--;
    if (!block)
        return 0;
    u32 size = held(scan, ref), end = page_up(block + size);
    drop(&so_far->live, ref);
    scan->calls += !heap->is_go | (size != 0);
    /* With no cursor to read: the topmost block is freed, and the next lies above it. */
    if (!has_cursor)
        so_far->freed_topmost = end & -((end == so_far->topmost) & (end > block));
    else if (RARE((end == page_up(so_far->before)) & (scan->cursor[row] > block)))
        return !size || (heap->is_go && size % PAGE) ? 0 : LAST_BLOCK_KEPT;
    return 0;
}

INLINE u32 scan_failure(Scan *scan, const Heap *heap, const Case *so_far, u32 row, u32 kind,
                        u32 flags)
{
    u32 wanted = scan->wanted[row];
    scan->failed += is_call(kind, flags) & (wanted != 0);
    int is_excused = scan->block[row] || flags & (REFUSED | SKIPPED) || kind == RESERVE_AT;
    return !is_excused && !so_far->unfreed && wanted - 1 < heap->small ? NO_PROGRESS : 0;
}

INLINE u32 scan_block(Scan *scan, const Heap *heap, Live *live, u32 row, u32 kind, u32 flags,
                      u32 size, int is_arena)
{
    u32 start = scan->block[row], end = start + size, found = 0;
    if (is_arena
            ? kind == RESERVE_ALIGNED && start & (scan->extra[row] - 1)
            : !(flags & KEPT) && RARE(is_misaligned(heap, kind, start, size, scan->extra[row])))
        found |= MISALIGNED;
    if (RARE(is_arena ? start % PAGE : straddles(heap, start, end)))
        found |= is_arena ? UNROUNDED : OUT_OF_BOUNDS;
    if (RARE(overlaps(live, start, end)))
        found |= OVERLAPS;
    add(live, row, start, end);
    return found;
}

/* Gives all of the row's flags. */
INLINE u32 scan_row(Scan *scan, const Heap *heap, Case *so_far, u32 row, u32 kind, u32 flags,
                    int is_arena, int has_cursor)
{
    Live *live = &so_far->live;
    u32 block = kind <= REALLOC ? scan->block[row] : 0, found = 0;
    if (!has_cursor) {
        found |= RARE(block > so_far->freed_topmost - 1) ? LAST_BLOCK_KEPT : 0;
        so_far->freed_topmost = 0;
    }
    if (kind == FREE)
        found |= scan_free(scan, heap, so_far, row, has_cursor);
    else
        scan->calls += is_call(kind, flags);
    if (kind == REALLOC)
        drop(live, scan->order[row] >> REF_SHIFT), so_far->unfreed--;
    /* A realloc may lower the break, so a block answers only for the rows after its own. */
    if (flags & FELL && any_above(live, heap, scan->fell_to[row]))
        found |= ABOVE_BREAK;
    int is_impossible = 0;
    if (kind <= REALLOC) {
        u32 size = block && !(flags & OUTSIDE) ? scan->size[row] : 0;
        if (block && !(flags & KEPT))
            scan->served += is_call(kind, flags);
        else
            found |= scan_failure(scan, heap, so_far, row, kind, flags);
        if (size)
            found |= scan_block(scan, heap, live, row, kind, flags, size, is_arena);
        if (!has_cursor)
            so_far->topmost = most(so_far->topmost, page_up(block + size));
        so_far->unfreed++;
        is_impossible = scan->wanted[row] > heap->capacity || scan->wanted[row] == -1u;
    }
    if (has_cursor) {
        u32 cursor = scan->cursor[row];
        u32 is_lower = cursor && cursor < so_far->before;
        if ((is_lower || heap->is_go) && any_above(live, heap, cursor))
            found |= ABOVE_BREAK;
        found |= RARE(cursor % PAGE) && cursor != so_far->before ? UNROUNDED : 0;
        found |= is_lower && (kind <= REALLOC || heap->is_go) ? LOWERED : 0;
        so_far->before = cursor;
    }
    if (RARE(is_impossible || flags & (OUTSIDE | ODD_REQUEST | SHRINK_REFUSED)))
        return by_size(flags | found, block, is_impossible);
    return flags | found;
}

/* The constants let the compiler make short code for the usual rows. */
INLINE void scan_case(Scan *scan, const Heap *heap, u32 row, u32 stop, int is_arena, int has_cursor)
{
    Case so_far = {
        .live = {scan->live_start, scan->live_end, scan->live_row, scan->place},
        .before = heap->first_cursor,
    };
    for (; row < stop; row++) {
        u32 kind = scan->order[row] % (1 << FORM_SHIFT), flags = scan->flags[row];
        if (kind == FREE && !flags)
            flags = scan_row(scan, heap, &so_far, row, FREE, 0, is_arena, has_cursor);
        else if (kind == ALLOC && !flags)
            flags = scan_row(scan, heap, &so_far, row, ALLOC, 0, is_arena, has_cursor);
        else
            flags = scan_row(scan, heap, &so_far, row, kind, flags, is_arena, has_cursor);
        if (!flags)
            continue;
        scan->any_flags |= scan->flags[row] = flags;
        if (flags & ENDS_CASE)
            break;
    }
    while (so_far.live.count)
        so_far.live.end[--so_far.live.count] = 0;
}

void scan_log(Scan *given, const Heap *given_heap)
{
    /* The compiler knows that no store to a column changes a copy. */
    Scan scan = *given;
    const Heap heap = *given_heap;
    for (u32 i = 0; i < scan.cases; i++) {
        u32 first = scan.starts[i], stop = scan.starts[i + 1];
        if (heap.is_arena && scan.has_cursor)
            scan_case(&scan, &heap, first, stop, 1, 1);
        else if (!heap.is_arena && !scan.has_cursor)
            scan_case(&scan, &heap, first, stop, 0, 0);
        else
            scan_case(&scan, &heap, first, stop, heap.is_arena, scan.has_cursor);
    }
    *given = scan;
}
