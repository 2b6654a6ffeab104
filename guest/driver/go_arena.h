/* The part of the batch driver that only Go's arena needs: its variables, and its kinds of call. */

uint64_t call_go(u32 function, u32 result_offset, u32, u32, u32, u32, u32, u32 goroutine);

#define variable(name) (*(volatile u32 *)control[name##_ADDRESS])

static __attribute__((noinline)) int reserve_at(u32 i, u32 size, u32 distance, int thorough)
{
    u32 hint = variable(CURSOR) + distance;
    (void)hint;
    return accept(i, CALL_RESERVE_AT, size, CHECK_ZERO, thorough);
}

/* The call also says how much it gave, which may be more than was asked for. */
static __attribute__((noinline)) int reserve_aligned(u32 i, u32 size, u32 alignment, int thorough)
{
    uint64_t results = CALL_RESERVE_ALIGNED;
    u32 block = results, given = results >> 32;
    (void)alignment;
    if (block && given < size)
        return column(FLAGS)[i] |= OUTSIDE, 0;
    return accept(i, block, column(SIZE)[i] = given, CHECK_ZERO, thorough);
}

static __attribute__((noinline)) void split(u32 i, u32 ref, u32 offset, int thorough)
{
    u32 block = column(BLOCK)[ref], size = column(SIZE)[ref];
    if (!block || offset >= page_up(size))
        return;
    verify(i, block, size, thorough);
    mark(block, column(SIZE)[ref] = offset, MARK, thorough);
    mark(column(BLOCK)[i] = block + offset, column(SIZE)[i] = page_up(size) - offset, MARK, thorough);
}

/* The bytes on the free list, or an odd number if the list is not sound. */
INLINE u32 free_bytes(u32 start, u32 cursor)
{
    u32 total = 0;
    for (u32 *header = (u32 *)variable(FREE_LIST); header; header = (u32 *)header[0]) {
        u32 block = (u32)header;
        if (block % PAGE || block < start || block >= cursor)
            return 1;
        u32 size = header[1];
        if (size % PAGE || size - 1 >= cursor - block)
            return 1;
        total += size;
        start = block + size + 1; /* a block that starts where this ends was not merged */
    }
    return total;
}

/* Look at the variables after row i, and say whether the case can go on. ACCOUNTED is where the
   cursor would be if no block were free. */
INLINE int check_arena(u32 i, int went_well)
{
    u32 order = column(ORDER)[i], kind = kind_of(order), row = kind == FREE ? ref_of(order) : i;
    if (kind != SPLIT && column(BLOCK)[row])
        control[ACCOUNTED] += kind == FREE ? -page_up(column(SIZE)[row]) : page_up(column(SIZE)[row]);
    u32 cursor = column(CURSOR)[i] = variable(CURSOR);
    if (!went_well)
        return 0;
    if (HAS_LOCK && variable(LOCK) & 1)
        return column(FLAGS)[i] |= LOCKED, 0;
    if (HAS_HIGH_WATER && variable(HIGH_WATER) > control[TOP])
        return column(FLAGS)[i] |= OUTSIDE, 0;
    if (!HAS_FREE_LIST)
        return 1;
    u32 free = free_bytes(control[FIRST_CURSOR], cursor), accounted = control[ACCOUNTED] + free;
    if (__builtin_expect(accounted == cursor, 1))
        return 1;
    if (free % 2)
        return column(FLAGS)[i] |= BAD_LIST, 0;
    column(FLAGS)[i] |= accounted < cursor ? UNCOVERED : COVERED_TWICE;
    control[ACCOUNTED] = cursor - free;
    return 1;
}
