/* A correct small malloc: first fit over sbrk. Programs that bring no malloc get this one. */

/* Every block starts with a header, and its size, which counts the header, is a multiple of 8.
   Free blocks are on one list in address order, and neighbours on it are always merged. The heap
   need not be contiguous: the break may start anywhere, and others may move it between calls. */
#include <assert.h>
#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct block {
    size_t size;
    struct block *next; /* IN_USE, or the next free block */
};

enum { ALIGN = 8, GROWTH = 4096 };
_Static_assert(sizeof(struct block) == ALIGN, "a header must keep its payload aligned");

#define IN_USE ((struct block *)1)
/* sbrk's argument is signed, and must still be positive with the header and padding added. */
#define LARGEST ((size_t)PTRDIFF_MAX - 2 * GROWTH)

static struct block *free_list;

static inline struct block *above(struct block *block, size_t bytes)
{
    return (struct block *)((char *)block + bytes);
}

static inline struct block *header_of(void *pointer)
{
    struct block *block = (struct block *)pointer - 1;
    assert(block->next == IN_USE);
    return block;
}

/* The block size that serves a request of at most LARGEST bytes. */
static inline size_t size_for(size_t request)
{
    return sizeof(struct block) + (request ? (request + ALIGN - 1) & -ALIGN : ALIGN);
}

static void *fail(int error)
{
    errno = error;
    return NULL;
}

static void release(struct block *block)
{
    struct block *below = NULL, **link = &free_list;
    while (*link && *link < block)
        below = *link, link = &below->next;
    block->next = *link;
    *link = block;
    if (above(block, block->size) == block->next) {
        block->size += block->next->size;
        block->next = block->next->next;
    }
    if (below && above(below, below->size) == block) {
        below->size += block->size;
        below->next = block->next;
    }
}

/* Takes `size` bytes from the front of the free block at `link`, and leaves the rest there. */
static inline struct block *take(struct block **link, size_t size)
{
    struct block *block = *link;
    *link = block->next;
    if (block->size > size) {
        *link = above(block, size);
        **link = (struct block){block->size - size, block->next};
    }
    *block = (struct block){size, IN_USE};
    return block;
}

/* Frees whatever a live block has beyond `size`. */
static void cut(struct block *block, size_t size)
{
    if (block->size > size) {
        above(block, size)->size = block->size - size;
        block->size = size;
        release(above(block, size));
    }
}

/* The link to the free block that ends at `top`, if there is one. */
static struct block **link_ending_at(void *top)
{
    struct block **link = &free_list;
    while (*link && above(*link, (*link)->size) != top)
        link = &(*link)->next;
    return *link ? link : NULL;
}

/* Makes a free block of at least `size` bytes at the top of the heap. */
static int grow(size_t size)
{
    char *top = sbrk(0);
    struct block **last = link_ending_at(top);
    size_t padding = -(uintptr_t)top % ALIGN, lacking = size - (last ? (*last)->size : 0);
    size_t added = (lacking + GROWTH - 1) & -GROWTH;
    if (sbrk(padding + added) == (void *)-1) {
        if (added == lacking || sbrk(padding + lacking) == (void *)-1)
            return 0;
        added = lacking;
    }
    struct block *block = (struct block *)(top + padding);
    block->size = added;
    release(block);
    return 1;
}

void *malloc(size_t request)
{
    if (request > LARGEST)
        return fail(ENOMEM);
    size_t size = size_for(request);
    do {
        for (struct block **link = &free_list; *link; link = &(*link)->next)
            if ((*link)->size >= size)
                return take(link, size) + 1;
    } while (grow(size));
    return fail(ENOMEM);
}

void free(void *pointer)
{
    if (pointer)
        release(header_of(pointer));
}

size_t malloc_usable_size(void *pointer)
{
    return pointer ? header_of(pointer)->size - sizeof(struct block) : 0;
}

void *calloc(size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total))
        return fail(ENOMEM);
    void *pointer = malloc(total);
    return pointer ? memset(pointer, 0, total) : NULL;
}

void *realloc(void *pointer, size_t request)
{
    if (!pointer || request > LARGEST)
        return malloc(request);
    struct block *block = header_of(pointer), **link = &free_list;
    size_t size = size_for(request);
    if (block->size >= size) {
        cut(block, size);
        return pointer;
    }
    while (*link && *link < block)
        link = &(*link)->next;
    if (*link == above(block, block->size) && (*link)->size >= size - block->size) {
        take(link, size - block->size);
        block->size = size;
        return pointer;
    }
    void *moved = malloc(request);
    if (moved) {
        memcpy(moved, pointer, block->size - sizeof *block);
        release(block);
    }
    return moved;
}

void *memalign(size_t alignment, size_t request)
{
    if (!alignment || alignment & (alignment - 1))
        return fail(EINVAL);
    if (request > LARGEST || alignment > LARGEST - request)
        return fail(ENOMEM);
    char *pointer = malloc(request + alignment + ALIGN);
    if (!pointer)
        return NULL;
    /* Any gap is a multiple of 8, and so has room for a header of its own. */
    size_t gap = -(uintptr_t)pointer & (alignment - 1);
    struct block *first = header_of(pointer), *block = above(first, gap);
    if (gap) {
        *block = (struct block){first->size - gap, IN_USE};
        first->size = gap;
        release(first);
    }
    cut(block, size_for(request));
    return block + 1;
}

void *aligned_alloc(size_t alignment, size_t request) { return memalign(alignment, request); }

int posix_memalign(void **result, size_t alignment, size_t request)
{
    if (alignment < sizeof(void *))
        return EINVAL;
    void *pointer = memalign(alignment, request);
    if (!pointer)
        return errno;
    *result = pointer;
    return 0;
}

/* Gives the free top of the heap back, but for `keep` bytes. Returns whether the break fell. */
int malloc_trim(size_t keep)
{
    struct block **link = link_ending_at(sbrk(0));
    if (!link || keep > LARGEST)
        return 0;
    struct block last = **link; /* its memory may be gone after the call */
    size_t kept = keep ? size_for(keep) : 0;
    if (last.size <= kept || last.size > LARGEST || sbrk(-(intptr_t)(last.size - kept)) == (void *)-1)
        return 0;
    if (kept)
        (*link)->size = kept;
    else
        *link = last.next;
    return 1;
}
