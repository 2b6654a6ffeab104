/* The batch driver: it makes thousands of allocator calls in one run of the emulator.

   brklab builds it for each shape of allocator, and passes in as macros the layout of `control`,
   the address of each column, the kinds and flags, and a CALL_ macro for each function.
   Blocks are reached at MIRROR bytes from their own address, which may be 0.
   Operation i is row i of every column. Its order is its kind, then its form, and above those the
   row whose block it takes.
   The driver only notes what it sees; the host decides what that means. */
#include <stdint.h>

typedef uint32_t u32;

#define control ((volatile u32 *)CONTROL)
#define column(name) ((volatile u32 *)COLUMN_##name)
#define INLINE static inline __attribute__((always_inline, unused))

enum { PAGE = 4096, WHOLE_LIMIT = 65536, STRIDE = 16 };
static const u32 MARK = 0xA5A5A5A5;

INLINE u32 page_up(u32 n) { return (n + PAGE - 1) & -PAGE; }

INLINE u32 kind_of(u32 order) { return order % (1 << FORM_SHIFT); }
INLINE u32 form_of(u32 order) { return order % (1 << REF_SHIFT) >> FORM_SHIFT; }
INLINE u32 ref_of(u32 order) { return order >> REF_SHIFT; }

/* The host hooks these two. The first resets the heap and sets FIRST and STOP to the next case. */
__attribute__((weak)) void next_case(void) { __asm__ volatile("nop" ::: "memory"); }
__attribute__((weak)) void clear_released(void) { __asm__ volatile("nop; nop" ::: "memory"); }

INLINE void note(u32 flag) { column(FLAGS)[control[INDEX]] |= flag; }

/* The same rules as the kernel's segment, without the trap. GROWABLE is HIGHEST, or 0 while a
   refusal is pending. HIGH_WATER is only brought up to date when the break falls. */
INLINE int move_break(u32 new)
{
    u32 old = control[TOP];
    if (new > old && new > control[GROWABLE]) {
        if (new <= control[HIGHEST])
            control[GROWABLE] = control[HIGHEST];
        return note(REFUSED), 0;
    }
    if (new < old) {
        note(FELL);
        column(FELL_TO)[control[INDEX]] = new;
        if (old > control[HIGH_WATER])
            control[HIGH_WATER] = old;
        if (page_up(new) < page_up(old)) {
            control[RELEASED_START] = page_up(new);
            control[RELEASED_END] = page_up(old);
            clear_released();
        }
    }
    control[TOP] = new;
    return 1;
}

static __attribute__((noinline)) int unusual_brk(u32 address)
{
    u32 base = control[BASE], new = page_up(address < base ? base : address);
    if (address == 0)
        return base;
    if (address % PAGE)
        note(ODD_REQUEST);
    if (new == 0)
        new = base;
    if (address < control[DATA_BASE])
        return note(REFUSED), -1;
    if (new < control[TOP] && control[SHARED])
        return note(REFUSED | SHRINK_REFUSED), -1;
    return move_break(new) ? 0 : -1;
}

/* Loads, stores and branches are slow in the emulator, so plain growth has as few as it can. */
int stub_brk(u32 address)
{
    if (address % PAGE || address < control[TOP] || address > control[GROWABLE])
        return unusual_brk(address);
    control[TOP] = address;
    return 0;
}

static __attribute__((noinline)) u32 unusual_sbrk(int32_t increment)
{
    u32 old = control[TOP], new = old + increment;
    if (increment < 0 ? new > old || new < control[START] : new < old)
        return note(REFUSED), -1;
    return move_break(new) ? old : -1u;
}

u32 stub_sbrk(int32_t increment)
{
    u32 old = control[TOP], new = old + increment;
    if (increment < 0 || new < old || new > control[GROWABLE])
        return unusual_sbrk(increment);
    control[TOP] = new;
    return old;
}

u32 stub_0(void) { return 0; }
u32 stub_1(void) { return 1; }

#if CHECK_LOCKS
/* One word sums up the locks that are held: a mask in its lowest bit, and counts above that. */
u32 stub_lock(void) { return control[LOCKS_HELD] += 2, 0; }
u32 stub_unlock(void) { return control[LOCKS_HELD] -= 2, 0; }
u32 stub_lock_mask(void) { return control[LOCKS_HELD] |= 1, 0; }
u32 stub_unlock_mask(void) { return control[LOCKS_HELD] &= ~1u, 0; }
#endif

INLINE int inside(u32 block, u32 size, u32 start, u32 end)
{
    return block >= start && block <= end && size <= end - block;
}

INLINE int granted(u32 block, u32 size)
{
    if (inside(block, size, control[START], control[TOP]))
        return 1;
    return !ARENA && (inside(block, size, control[STATIC_START], control[STATIC_END]) ||
                      inside(block, size, control[MAPPED_START], control[MAPPED_END]));
}

/* A quick batch uses a block's first word and last byte; a thorough one uses all of it. Bytes are
   all alike, so that a block's marks still hold for any part of it that realloc keeps. */
INLINE u32 marked_words(u32 size, int thorough)
{
    return !thorough ? size >= 4 : (size < WHOLE_LIMIT ? size : WHOLE_LIMIT) / 4;
}

/* Whole strides come first, since a branch costs the emulator as much as several words. */
INLINE void mark(u32 block, u32 size, u32 value, int thorough)
{
    volatile u32 *word = (u32 *)(block += MIRROR);
    u32 words = block % 4 ? 0 : marked_words(size, thorough);
    for (; words >= STRIDE; words -= STRIDE)
#pragma unroll
        for (int i = 0; i < STRIDE; i++)
            *word++ = value;
    while (words--)
        *word++ = value;
    *(volatile uint8_t *)(block + size - 1) = (uint8_t)value;
}

INLINE u32 differs(u32 block, u32 size, u32 last, u32 expected, int thorough)
{
    volatile u32 *word = (u32 *)(block += MIRROR);
    u32 words = block % 4 ? 0 : marked_words(size, thorough);
    u32 difference = last ? *(volatile uint8_t *)(block + last - 1) ^ (uint8_t)expected : 0;
    for (; words >= STRIDE; words -= STRIDE)
#pragma unroll
        for (int i = 0; i < STRIDE; i++)
            difference |= *word++ ^ expected;
    while (words--)
        difference |= *word++ ^ expected;
    return difference;
}

INLINE void verify(u32 i, u32 block, u32 size, int thorough)
{
    if (block && differs(block, size, size, MARK, thorough))
        column(FLAGS)[i] |= CHANGED;
}

/* To the host, a bad status is like any other call that does not come back. */
INLINE u32 require(int holds)
{
    if (!holds)
        __builtin_trap();
    return 0;
}

/* Not 0 if a call has left a lock held or interrupts masked, or has released a lock too often. */
INLINE u32 unbalanced(void)
{
    u32 masked, spare;
    __asm__ volatile(MASK_TEST : "=r"(masked), "=r"(spare)::"cc");
    return masked | (HAS_LOCKS ? control[LOCKS_HELD] : 0);
}

INLINE u32 never_null(u32 block)
{
    if (!block)
        note(NULL_NEW);
    return block;
}

/* The alignment that a row's block was first made with. */
INLINE u32 alignment_of(u32 row)
{
    while (kind_of(column(ORDER)[row]) == REALLOC)
        row = ref_of(column(ORDER)[row]);
    return kind_of(column(ORDER)[row]) == MEMALIGN ? column(EXTRA)[row] : ALIGNMENT;
}

/* The call of a row whose form is not 0. A delete is given the size of its block. */
static __attribute__((noinline)) u32 call_form(u32 i, u32 pointer, u32 size)
{
    u32 order = column(ORDER)[i], form = form_of(order), ref = ref_of(order);
    u32 count = column(EXTRA)[i], alignment = count;
    (void)pointer, (void)ref, (void)alignment;
    size = form == REALLOCARRAY ? column(ELEMENT)[i] : size;
    return (void)size, CALL_FORM;
}

/* Whether one of the allocator's C functions gave row i's block. */
INLINE int is_from_c(u32 i)
{
    u32 order = column(ORDER)[i];
    return kind_of(order) != STEAL && form_of(order) < FIRST_OPERATOR;
}

/* The allocator's own account of a new block, where it gives one. */
INLINE int too_small(u32 pointer, u32 size)
{
    u32 counted = COUNTS ? control[COUNTED] : 0;
    int is_small = HAS_USABLE_SIZE && CALL_USABLE_SIZE < size;
    if (COUNTS)
        control[COUNTED] = counted; /* the question is no part of the call */
    return (void)pointer, is_small;
}

/* Take the block that row i returned. One that cannot be written to ends the case. */
INLINE int accept(u32 i, u32 block, u32 size, int zeroed, int thorough)
{
    column(BLOCK)[i] = block;
    if (!block || !size)
        return 1;
    if (!granted(block, size) || (HAS_USABLE_SIZE && is_from_c(i) && too_small(block, size)))
        return column(FLAGS)[i] |= OUTSIDE, 0;
    if (zeroed && differs(block, size, size, 0, thorough))
        column(FLAGS)[i] |= DIRTY;
    mark(block, size, MARK, thorough);
    return 1;
}

INLINE int reallocate(u32 i, u32 ref, u32 size, int thorough)
{
    u32 pointer = column(BLOCK)[ref], held = pointer ? column(SIZE)[ref] : 0;
    verify(i, pointer, held, thorough);
    u32 block = form_of(column(ORDER)[i]) ? call_form(i, pointer, size) : CALL_REALLOC;
    if (!block && size) {
        column(FLAGS)[i] |= KEPT;
        column(BLOCK)[i] = pointer;
        column(SIZE)[i] = held;
        return 1;
    }
    u32 kept = held < size ? held : size;
    if (block && granted(block, size) && (block | pointer) % 4 == 0 &&
        differs(block, kept, held <= size ? held : 0, MARK, thorough))
        column(FLAGS)[i] |= CHANGED;
    return accept(i, block, size, 0, thorough);
}

#if GO
#include "go_arena.h"
#endif

static __attribute__((noinline)) void release_any(u32 i, u32 ref, int thorough)
{
    u32 pointer = column(BLOCK)[ref], size = column(SIZE)[ref];
    verify(i, pointer, size, thorough);
    if (pointer && (size || !GO)) /* Go never frees an empty block */
        (void)(form_of(column(ORDER)[i]) ? call_form(i, pointer, size) : CALL_FREE);
}

static __attribute__((noinline)) int other_operation(u32 i, u32 order, int thorough)
{
    u32 kind = kind_of(order), ref = ref_of(order), size = column(SIZE)[i];
    u32 count = column(EXTRA)[i], alignment = count;
    (void)alignment;
    if (kind == REALLOC)
        return reallocate(i, ref, size, thorough);
    if (kind == FREE)
        return release_any(i, ref, thorough), 1;
    if (form_of(order))
        return accept(i, call_form(i, 0, size), size, 0, thorough);
    if (kind == CALLOC) {
        u32 product = size;
        size = column(ELEMENT)[i];
        return accept(i, CALL_CALLOC, product, CHECK_ZERO, thorough);
    }
    if (kind == MEMALIGN)
        return accept(i, CALL_MEMALIGN, size, 0, thorough);
    if (kind == RESERVE)
        return accept(i, CALL_RESERVE, size, ARENA && CHECK_ZERO, thorough);
#if GO
    if (kind == RESERVE_AT)
        return reserve_at(i, size, count, thorough);
    if (kind == RESERVE_ALIGNED)
        return reserve_aligned(i, size, alignment, thorough);
    if (kind == SPLIT)
        return split(i, ref, size, thorough), 1;
#endif
    if (kind == STEAL) {
        u32 block = stub_sbrk(size);
        return accept(i, block == -1u ? 0 : block, size, 0, thorough);
    }
    if (kind == LOOK)
        verify(i, column(BLOCK)[ref], column(SIZE)[ref], thorough);
    else if (kind == REFUSE_BRK)
        control[GROWABLE] = 0;
    else
        (void)CALL_TRIM;
    return 1;
}

/* Each branch costs the emulator a helper call, so the usual block is told by one: the tests are
   joined in a sign bit, and the compiler is kept from taking them apart. */
INLINE int none_negative(u32 signs)
{
    __asm__("" : "+r"(signs));
    return __builtin_expect((int32_t)signs >= 0, 1);
}

/* Negative if the block is null or has no whole first word, and for some others too. */
INLINE u32 odd_block(u32 block, u32 size) { return -(block % 4) | (block / 4 - 1) | (size - 4); }

INLINE u32 beyond_break(u32 block, u32 size)
{
    u32 start = control[START], offset = block - start, end = offset + size;
    return offset | size | end | (control[TOP] - start - end);
}

INLINE void mark_ends(u32 block, u32 size, u32 value)
{
    *(volatile u32 *)(block + MIRROR) = value;
    *(volatile uint8_t *)(block + MIRROR + size - 1) = (uint8_t)value;
}

INLINE u32 ends_differ(u32 block, u32 size, u32 expected)
{
    return (*(volatile u32 *)(block + MIRROR) ^ expected) |
           (*(volatile uint8_t *)(block + MIRROR + size - 1) ^ (uint8_t)expected);
}

static __attribute__((noinline)) int accept_any(u32 i, u32 block, u32 size, int thorough)
{
    return accept(i, block, size, ARENA && CHECK_ZERO, thorough);
}

INLINE int allocate(u32 i, int thorough)
{
    u32 size = column(SIZE)[i], block = CALL_ALLOC;
    if (thorough || !none_negative(odd_block(block, size) | beyond_break(block, size)) ||
        too_small(block, size))
        return !block || accept_any(i, block, size, thorough);
    column(BLOCK)[i] = block;
    if (ARENA && CHECK_ZERO && __builtin_expect(ends_differ(block, size, 0), 0))
        column(FLAGS)[i] |= DIRTY;
    mark_ends(block, size, MARK);
    return 1;
}

INLINE void release(u32 i, u32 ref, int thorough)
{
    u32 pointer = column(BLOCK)[ref], size = column(SIZE)[ref];
    if (!thorough && none_negative(odd_block(pointer, size)) &&
        __builtin_expect(!ends_differ(pointer, size, MARK), 1))
        (void)CALL_FREE;
    else if (pointer)
        release_any(i, ref, thorough);
}

INLINE int operate(u32 i, int thorough)
{
    u32 order = column(ORDER)[i], kind_and_form = order % (1 << REF_SHIFT);
    if (kind_and_form == ALLOC)
        return allocate(i, thorough);
    if (__builtin_expect(kind_and_form != FREE, 0))
        return other_operation(i, order, thorough);
    release(i, ref_of(order), thorough);
    return 1;
}

INLINE void run_case(u32 i, u32 stop, volatile u32 *cursor, int thorough)
{
    u32 unbalance;
    do {
        control[INDEX] = i;
        if (COUNTS)
            control[COUNTED] = 0;
        int goes_on = operate(i, thorough);
        if (COUNTS)
            column(INSTRUCTIONS)[i] = control[COUNTED];
#if GO
        goes_on = check_arena(i, goes_on);
#endif
        if (!goes_on)
            return;
        unbalance = CHECK_LOCKS ? unbalanced() : 0;
        if (LOG_CURSOR && !GO)
            column(CURSOR)[i] = *cursor;
        if (thorough)
            require(!unbalance && SELF_CHECK_PASSES);
    } while (none_negative(unbalance | -unbalance | (stop - ++i - 1)));
    require(thorough || (!unbalance && SELF_CHECK_PASSES));
}

INLINE void drive(int thorough)
{
    volatile u32 *cursor = (u32 *)control[CURSOR_ADDRESS];
    for (;;) {
        next_case();
        u32 i = control[FIRST], stop = control[STOP];
        if (i == stop)
            return;
        if (GO)
            control[ACCOUNTED] = control[FIRST_CURSOR] = *cursor;
        run_case(i, stop, cursor, thorough);
    }
}

/* The emulator links blocks directly only within one of its pages, which on ARM has 1 KiB. */
__attribute__((aligned(1024))) void drive_quickly(void) { drive(0); }
void drive_thoroughly(void) { drive(1); }
