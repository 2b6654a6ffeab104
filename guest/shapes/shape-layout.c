/* A heap with the calls of a Rust allocator; shape-layout.toml describes it.

   Each call is told the block's size and alignment. This one keeps both below the block, only to
   assert that it is told the truth. */
#define ALIGN 8
#include "pool.h"

struct layout { size_t size, alignment; };

static struct pool pool;

int layout_init(void *memory, size_t size) { return pool_init(&pool, memory, size) ? 0 : -12; }

static size_t offset_for(size_t alignment) { return alignment < ALIGN ? ALIGN : alignment; }

void *layout_alloc(size_t size, size_t alignment)
{
    size_t offset = offset_for(alignment);
    assert(size);
    char *start = size > SIZE_MAX - offset ? NULL : pool_allocate(&pool, offset, offset + size);
    if (!start)
        return NULL;
    ((struct layout *)(start + offset))[-1] = (struct layout){size, alignment};
    return start + offset;
}

void layout_dealloc(void *block, size_t size, size_t alignment)
{
    const struct layout *made = (struct layout *)block - 1;
    assert(made->size == size && made->alignment == alignment);
    pool_free((char *)block - offset_for(alignment));
}

void *layout_realloc(void *block, size_t old_size, size_t alignment, size_t size)
{
    void *moved = layout_alloc(size, alignment);
    if (moved) {
        memcpy(moved, block, old_size < size ? old_size : size);
        layout_dealloc(block, old_size, alignment);
    }
    return moved;
}
