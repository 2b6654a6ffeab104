/* The allocator behind every shape. The file that includes it defines ALIGN, from 4 up.

   A pool is a row of blocks that ends in a used block of size 0. The word below each payload is
   its tag: the distance to the next payload, a multiple of ALIGN, plus USED. Freeing only clears
   that bit; free neighbours are merged when a search passes them. */
#include <assert.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { USED = 1, TAG = sizeof(uint32_t) };
static_assert(ALIGN >= TAG && !(ALIGN & (ALIGN - 1)), "tags must be aligned words");

struct pool {
    char *first, *last; /* payloads; the last is that of the end marker */
};

static inline uint32_t *tag(char *block) { return (uint32_t *)block - 1; }

static inline size_t span(char *block) { return *tag(block) & ~USED; }

static inline size_t usable(char *block) { return span(block) - TAG; }

static inline size_t span_for(size_t size) { return (size + TAG + ALIGN - 1) & -ALIGN; }

/* Returns 0 if the memory cannot hold a block. */
static inline int pool_init(struct pool *pool, char *memory, size_t size)
{
    if (size < 4 * ALIGN)
        return 0;
    pool->first = (char *)((uintptr_t)(memory + TAG + ALIGN - 1) & -ALIGN);
    pool->last = (char *)((uintptr_t)(memory + size) & -ALIGN);
    *tag(pool->first) = pool->last - pool->first;
    *tag(pool->last) = USED;
    return 1;
}

/* For allocators that keep their control data at the start of the caller's memory. */
static inline struct pool *pool_create(void *memory, size_t size)
{
    struct pool *pool = (struct pool *)memory;
    if ((uintptr_t)memory % ALIGN || size < sizeof *pool)
        return NULL;
    return pool_init(pool, (char *)(pool + 1), size - sizeof *pool) ? pool : NULL;
}

/* Ends the block after `length` bytes, marked `used`; the rest becomes a free block. */
static inline void split(char *block, size_t length, uint32_t used)
{
    if (span(block) > length)
        *tag(block + length) = span(block) - length;
    *tag(block) = length | used;
}

/* `alignment` is a power of two. No size that passes the first test can make a sum wrap. */
static inline void *pool_allocate(struct pool *pool, size_t alignment, size_t size)
{
    if (!size || size > (size_t)(pool->last - pool->first))
        return NULL;
    size_t length = span_for(size);
    for (char *block = pool->first; block != pool->last; block += span(block)) {
        if (*tag(block) & USED)
            continue;
        while (!(*tag(block + span(block)) & USED))
            *tag(block) += span(block + span(block));
        size_t gap = -(uintptr_t)block & (alignment - 1);
        if (gap < span(block) && length <= span(block) - gap) {
            if (gap)
                split(block, gap, 0);
            split(block + gap, length, USED);
            return block + gap;
        }
    }
    return NULL;
}

static inline void pool_free(char *block)
{
    if (block) {
        assert(*tag(block) & USED);
        *tag(block) -= USED;
    }
}

static inline void *pool_calloc(struct pool *pool, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        return NULL;
    void *block = pool_allocate(pool, ALIGN, total);
    return block ? memset(block, 0, total) : NULL;
}

/* A size of 0 frees the block. */
static inline void *pool_realloc(struct pool *pool, char *block, size_t size)
{
    if (block && size && size <= usable(block)) {
        split(block, span_for(size), USED);
        return block;
    }
    char *moved = (char *)pool_allocate(pool, ALIGN, size);
    if (moved && block)
        memcpy(moved, block, usable(block));
    if (moved || !size)
        pool_free(block);
    return moved;
}

/* Whether the tags lead from the first block exactly to the end marker. */
static inline int pool_is_sound(struct pool *pool)
{
    for (char *block = pool->first; block != pool->last; block += span(block))
        if (!span(block) || span(block) % ALIGN || span(block) > (size_t)(pool->last - block))
            return 0;
    return *tag(pool->last) == USED;
}
