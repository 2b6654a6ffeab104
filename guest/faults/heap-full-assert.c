/* An assertion says that with enough free bytes in all, some hole is large enough. */
#include <assert.h>

#include "heap-array.h"

struct chunk **find_hole(size_t size)
{
    size_t free_bytes = 0;
    for (struct chunk *hole = holes; hole; hole = hole->next)
        free_bytes += hole->size;
    struct chunk **link = sound_find_hole(size);
    assert(*link || free_bytes < size);
    return link;
}
