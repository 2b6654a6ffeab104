/* A sound pool of equal blocks with no lock, in replaceable steps.

   Freed blocks are on a stack, whose head is changed by compare-and-swap. The head holds a block's
   number, from 1, and above that a tag that no two changes in a row share. */
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

#include "steps.h"

enum { BLOCKS = 64, SIZE = 128, TAG = 1 << 8 };

static union block {
    volatile uint32_t next;
    _Alignas(8) char bytes[SIZE];
} blocks[BLOCKS];
static volatile uint32_t head, never_used;

static bool swap(volatile uint32_t *word, uint32_t old, uint32_t new)
{
    return __sync_bool_compare_and_swap(word, old, new);
}

static uint32_t sound_read_head(void) { return head; }
REPLACEABLE(read_head);

static bool sound_write_head(uint32_t old, uint32_t number)
{
    return swap(&head, old, old - old % TAG + TAG + number);
}
REPLACEABLE(write_head);

static void *unused_block(void)
{
    for (uint32_t count; (count = never_used) < BLOCKS;) {
        if (swap(&never_used, count, count + 1))
            return &blocks[count];
    }
    return NULL;
}

void *malloc(size_t size)
{
    if (size > SIZE)
        return NULL;
    for (uint32_t old; (old = STEP(read_head)()) % TAG;) {
        union block *top = &blocks[old % TAG - 1];
        if (STEP(write_head)(old, top->next % TAG))
            return top;
    }
    return unused_block();
}

void free(void *pointer)
{
    union block *block = pointer;
    while (block) {
        /* The link is stored first, since a store may make a later store-exclusive fail. */
        uint32_t next = block->next = head % TAG, old = STEP(read_head)();
        if (old % TAG == next && STEP(write_head)(old, block - blocks + 1))
            return;
    }
}
