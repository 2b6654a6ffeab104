/* memalign trims its chunk without counting the header, and gives away the block's tail. */
#include "heap-base.h"

void trim_aligned(struct chunk *chunk, size_t n) { trim(chunk, n ? round_up(n) : HEADER); }
