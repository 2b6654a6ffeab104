/* Set-up rounds the array's size with the wrong mask, and leaves an empty first hole. */
#include "heap-array.h"

struct chunk *first_hole(void) { return new_chunk(array, sizeof array & (HEADER - 1)); }
