/* A sound first-fit heap over sbrk, in replaceable steps.

   A chunk is a header and then the caller's block; its size counts both, in multiples of the
   header's. Free chunks are holes, listed by address and merged with their neighbours. */
#include <malloc.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#include "steps.h"

struct chunk {
    size_t size;
    struct chunk *next;
};

enum { HEADER = sizeof(struct chunk), LARGEST = PTRDIFF_MAX - 4 * HEADER };
_Static_assert(HEADER == 8, "the header keeps blocks 8-byte aligned");

static struct chunk *holes;

static size_t round_up(size_t n) { return (n + HEADER - 1) & -HEADER; }
static struct chunk *chunk_of(void *block) { return (struct chunk *)block - 1; }
static struct chunk *after(struct chunk *chunk) { return (void *)((char *)chunk + chunk->size); }

static struct chunk *new_chunk(void *address, size_t size)
{
    struct chunk *chunk = address;
    chunk->size = size;
    return chunk;
}

static struct chunk *unlink_hole(struct chunk **link)
{
    struct chunk *hole = *link;
    *link = hole->next;
    return hole;
}

/* Cuts a chunk in two, and gives the upper part. */
static struct chunk *cut(struct chunk *chunk, size_t size)
{
    struct chunk *rest = new_chunk((char *)chunk + size, chunk->size - size);
    chunk->size = size;
    return rest;
}

/* 0 refuses the request. Below LARGEST, no sum wraps or turns negative on its way to sbrk. */
static size_t sound_chunk_size(size_t n) { return n > LARGEST ? 0 : HEADER + round_up(n); }
REPLACEABLE(chunk_size);

static void sound_release(struct chunk *chunk)
{
    struct chunk **link = &holes;
    while (*link && after(*link) < chunk)
        link = &(*link)->next;
    if (*link && after(*link) == chunk) {
        (*link)->size += chunk->size;
        chunk = unlink_hole(link);
    }
    if (*link == after(chunk))
        chunk->size += unlink_hole(link)->size;
    chunk->next = *link;
    *link = chunk;
}
REPLACEABLE(release);

static struct chunk *trim(struct chunk *chunk, size_t size)
{
    if (chunk->size > size)
        STEP(release)(cut(chunk, size));
    return chunk;
}

/* The link to the first hole that is large enough, or the list's last link. */
static struct chunk **sound_find_hole(size_t size)
{
    struct chunk **link = &holes;
    while (*link && (*link)->size < size)
        link = &(*link)->next;
    return link;
}
REPLACEABLE(find_hole);

static struct chunk *sound_take_hole(struct chunk **link, size_t size)
{
    return trim(unlink_hole(link), size);
}
REPLACEABLE(take_hole);

static struct chunk *sound_take_fresh(size_t size)
{
    size_t padding = -(uintptr_t)sbrk(0) % HEADER;
    char *memory = sbrk(padding + size);
    return memory == (char *)-1 ? NULL : new_chunk(memory + padding, size);
}
REPLACEABLE(take_fresh);

static struct chunk *take(size_t size)
{
    struct chunk **link = STEP(find_hole)(size);
    return *link ? STEP(take_hole)(link, size) : STEP(take_fresh)(size);
}

static void *sound_hand_out(struct chunk *chunk, size_t n)
{
    (void)n;
    return chunk + 1;
}
REPLACEABLE(hand_out);

/* Gives a chunk as much of the hole above it as it needs to have `size` bytes. */
static void sound_swallow(struct chunk *chunk, struct chunk **link, size_t size)
{
    chunk->size += unlink_hole(link)->size;
    trim(chunk, size);
}
REPLACEABLE(swallow);

static bool sound_resize_in_place(struct chunk *chunk, size_t n)
{
    size_t size = STEP(chunk_size)(n);
    if (size && size <= chunk->size)
        return trim(chunk, size);
    for (struct chunk **link = &holes; size && *link; link = &(*link)->next) {
        if (*link == after(chunk) && chunk->size + (*link)->size >= size) {
            STEP(swallow)(chunk, link, size);
            return true;
        }
    }
    return false;
}
REPLACEABLE(resize_in_place);

static void *sound_move(void *block, size_t n)
{
    void *moved = malloc(n);
    if (moved) {
        memcpy(moved, block, chunk_of(block)->size - HEADER);
        free(block);
    }
    return moved;
}
REPLACEABLE(move);

static size_t sound_product(size_t count, size_t size)
{
    size_t n;
    return __builtin_mul_overflow(count, size, &n) ? SIZE_MAX : n;
}
REPLACEABLE(product);

static void sound_clear(void *block, size_t n) { memset(block, 0, n); }
REPLACEABLE(clear);

static void sound_trim_aligned(struct chunk *chunk, size_t n) { trim(chunk, STEP(chunk_size)(n)); }
REPLACEABLE(trim_aligned);

void *malloc(size_t n)
{
    size_t size = STEP(chunk_size)(n);
    struct chunk *chunk = size ? take(size) : NULL;
    return chunk ? STEP(hand_out)(chunk, n) : NULL;
}

void free(void *block)
{
    if (block)
        STEP(release)(chunk_of(block));
}

void *realloc(void *block, size_t n)
{
    if (!block)
        return malloc(n);
    return STEP(resize_in_place)(chunk_of(block), n) ? block : STEP(move)(block, n);
}

void *calloc(size_t count, size_t size)
{
    size_t n = STEP(product)(count, size);
    void *block = malloc(n);
    if (block)
        STEP(clear)(block, n);
    return block;
}

void *memalign(size_t alignment, size_t n)
{
    if (alignment <= HEADER)
        return malloc(n);
    if (alignment & (alignment - 1) || alignment > LARGEST || n > LARGEST - alignment)
        return NULL;
    char *block = malloc(n + alignment);
    if (!block)
        return NULL;
    struct chunk *front = chunk_of(block), *chunk = front;
    size_t lead = -(uintptr_t)block & (alignment - 1);
    if (lead) {
        chunk = cut(front, lead);
        STEP(release)(front);
    }
    STEP(trim_aligned)(chunk, n);
    return chunk + 1;
}
