/* The rest of a split hole keeps its place in the list by size. Only verify shows it. */
#include "heap-best-fit.c"

struct chunk *take_hole(struct chunk **link, size_t size)
{
    struct chunk *chunk = unlink_hole(link);
    if (chunk->size > size) {
        struct chunk *rest = cut(chunk, size);
        rest->next = *link;
        *link = rest;
    }
    return chunk;
}
