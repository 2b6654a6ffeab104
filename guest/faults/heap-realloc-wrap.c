/* realloc counts the missing bytes in an int, so a huge size seems to fit already. */
#include "heap-base.h"

bool resize_in_place(struct chunk *chunk, size_t n)
{
    int missing = n - (chunk->size - HEADER);
    return missing <= 0 || sound_resize_in_place(chunk, n);
}
