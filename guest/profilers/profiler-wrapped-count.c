/* A heap profiler that counts objects in 32 bits, so its header goes negative. */
#define COUNT uint32_t
#define PRINTED_COUNT int32_t
#include "wrapped_count.h"
