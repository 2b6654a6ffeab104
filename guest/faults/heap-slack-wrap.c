/* Each block gets an eighth more to grow into, and that sum wraps for sizes near 0xe38e38e4. */
#include "heap-base.h"

size_t chunk_size(size_t n) { return sound_chunk_size(n + n / 8); }
