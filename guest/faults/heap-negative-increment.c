/* Sizes of 2 GiB and more reach sbrk, which takes them for negative. */
#include "heap-base.h"

size_t chunk_size(size_t n) { return n > SIZE_MAX - 2 * HEADER ? 0 : HEADER + round_up(n); }
