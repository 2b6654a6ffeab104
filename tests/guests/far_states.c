/* Slots of 16 bytes in a pool. FAULT chooses a mistake that only a rare state shows. */
#include <stddef.h>
#include <stdint.h>

enum { NONE, NARROW_INDEX, WRAPPED_STAMP, UNCLEARED_HEAD, ODD_START, MARKER_AFTER, FULL_WALK, ROOMY };

struct slot { uint32_t stamp; struct slot *next; char bytes[16]; };
struct heap { struct slot *idle; uint32_t count, carved, clock; };

static struct slot *slots_of(struct heap *heap) { return (struct slot *)(heap + 1); }

struct heap *slots_create(char *memory, size_t size)
{
    size_t skip = -(uintptr_t)memory % 8;
    struct heap *heap = (struct heap *)(memory + skip);
    size_t room = size - sizeof *heap - (FAULT == ODD_START ? 0 : skip);
    heap->count = room / sizeof(struct slot), heap->carved = heap->clock = 0;
    if (FAULT != UNCLEARED_HEAD)
        heap->idle = NULL;
    if (FAULT == MARKER_AFTER)
        memory[size] = 0; /* marker */
    return heap;
}

void *slots_alloc(struct heap *heap, size_t size)
{
    struct slot *slot = heap->idle; /* head */
    if (size > sizeof slot->bytes || (!slot && heap->carved == heap->count))
        return NULL;
    slot = slot ? slot : &slots_of(heap)[heap->carved++];
    heap->clock++;
    slot->stamp = FAULT == WRAPPED_STAMP ? (uint16_t)heap->clock : 1;
    /* A stamp of 0 marks a slot that is not in use. */
    if (slot == heap->idle && slot->stamp)
        heap->idle = slot->next;
    return slot->bytes;
}

void slots_free(struct heap *heap, char *block)
{
    if (!block)
        return;
    size_t index = (struct slot *)(block - offsetof(struct slot, bytes)) - slots_of(heap);
    struct slot *slot = &slots_of(heap)[FAULT == NARROW_INDEX ? index % 2048 : index];
    slot->next = heap->idle, heap->idle = slot;
}

size_t slots_usable(char *block) { return FAULT == ROOMY ? 24 : 16 * !!block; }

void slots_stats(struct heap *heap, size_t figures[2])
{
    size_t idle = heap->count - heap->carved;
    for (struct slot *slot = heap->idle; slot; slot = slot->next)
        idle++;
    if (FAULT == FULL_WALK && !idle)
        idle = *(volatile uint32_t *)heap->idle;
    figures[0] = heap->count, figures[1] = 16 * idle;
}
