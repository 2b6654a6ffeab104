/* The hooks that put a guest's memory back between the cases of a batch. resets.py has the same
   structures. A guest can write to the control block and the columns, so no address from those is
   used unchecked. */
#include <stddef.h>
#include <stdint.h>

typedef uint8_t u8;
typedef uint32_t u32;
typedef uint64_t u64;

enum { PAGE = 4096, PAGES_FOR_A_FAULT = 4 };

/* With no `from`, the bytes are cleared. */
typedef struct {
    u8 *to;
    const u8 *from;
    u32 address, size;
} Copy;

typedef struct {
    void *(*set)(void *, int, size_t), *(*move)(void *, const void *, size_t);
    void (*reset_kernel)(void), (*drop_pages)(void);
    const _Bool *trapped, *heap_written;
    u32 *control;
    const u32 *block, *size;
    const intptr_t *starts;
    const Copy *copies;
    u8 *heap;
    u32 copy_count, heap_start, heap_end, unused_start, first_top, highest;
    u32 wipes, rows, dropped_start, dropped_end;
    int32_t cases, current;
} Resets;

static u32 least(u32 a, u32 b) { return a < b ? a : b; }
static u32 most(u32 a, u32 b) { return a > b ? a : b; }

/* To drop pages is quicker than to clear them, but only if few are touched again. */
static void clear(Resets *resets, u8 *to, u32 address, u32 size)
{
    if (size <= CLEAR_LIMIT + (u64)resets->rows * PAGES_FOR_A_FAULT * PAGE) {
        resets->set(to, 0, size);
        return;
    }
    resets->dropped_start = address, resets->dropped_end = address + size;
    resets->drop_pages();
}

static void clear_heap(Resets *resets, u32 start, u32 end)
{
    start = most(start, resets->heap_start), end = least(end, resets->heap_end);
    if (start < end)
        clear(resets, resets->heap + (start - resets->heap_start), start, end - start);
}

/* Where the allocator itself wrote nothing, this is far quicker than clearing the whole heap. To
   save branches, a row with no marks there clears the first bytes. */
static void wipe_marks(const Resets *resets)
{
    const u32 start = resets->unused_start, room = resets->heap_end - start;
    const u32 *blocks = resets->block, *sizes = resets->size;
    u8 *unused = resets->heap + (start - resets->heap_start);
    intptr_t row = resets->starts[resets->current], stop = resets->starts[resets->current + 1];
    for (; room && row < stop; row++) {
        u32 first = blocks[row] - start, last = first + sizes[row] - 1;
        *(u32 *)(unused + (first & -4 & -(first < room))) = 0;
        unused[last & -((last < room) & (blocks[row] != 0))] = 0;
    }
}

void next_case(void *uc, u64 pc, u32 length, Resets *resets)
{
    u32 *control = resets->control;
    if (*resets->trapped)
        resets->reset_kernel();
    if (*resets->heap_written || !resets->wipes) {
        /* One page more, for what an allocator may have written just past its break. */
        u32 top = least(most(control[HIGH_WATER], control[TOP]), -1u - PAGE);
        clear_heap(resets, resets->unused_start, top + PAGE);
    } else if (resets->current >= 0 && resets->current < resets->cases)
        wipe_marks(resets);
    for (const Copy *copy = resets->copies; copy < resets->copies + resets->copy_count; copy++)
        if (copy->from)
            resets->move(copy->to, copy->from, copy->size);
        else
            clear(resets, copy->to, copy->address, copy->size);
    control[TOP] = control[HIGH_WATER] = resets->first_top;
    control[GROWABLE] = resets->highest;
    u32 next = resets->current = least(resets->current + 1, resets->cases);
    control[INDEX] = control[FIRST] = resets->starts[next];
    control[STOP] = resets->starts[least(next + 1, resets->cases)];
    if (next < resets->cases)
        resets->rows = control[STOP] - control[FIRST];
}

void clear_released(void *uc, u64 pc, u32 length, Resets *resets)
{
    clear_heap(resets, resets->control[RELEASED_START], resets->control[RELEASED_END]);
}
