/* calloc multiplies its arguments without looking for overflow. */
#include "heap-base.h"

size_t product(size_t count, size_t size) { return count * size; }
