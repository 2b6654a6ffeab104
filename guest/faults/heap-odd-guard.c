/* A guard word is stored straight after the block, which on ARMv5 may be misaligned. */
#include "heap-base.h"

size_t chunk_size(size_t n) { return n > LARGEST ? 0 : sound_chunk_size(n + sizeof(uint32_t)); }

void *hand_out(struct chunk *chunk, size_t n)
{
    char *block = (char *)(chunk + 1);
    *(uint32_t *)(block + n) = 0xFDFDFDFD;
    return block;
}
