/* The count of used bytes misses what a shrinking realloc gives back. */
#include "heap-base.h"

static size_t used;

void *hand_out(struct chunk *chunk, size_t n)
{
    used += chunk->size;
    chunk->next = chunk; /* marks a chunk that was counted */
    return sound_hand_out(chunk, n);
}

void release(struct chunk *chunk)
{
    if (chunk->next == chunk)
        used -= chunk->size;
    chunk->next = NULL;
    sound_release(chunk);
}

struct usage { size_t others[7], used, free, top; };
struct usage mallinfo2(void) { return (struct usage){.used = used}; }
