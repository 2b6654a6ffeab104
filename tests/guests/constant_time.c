/* A sound heap with no loop: a list for each power of two, carved from one array. */
#include <stddef.h>

#define KB 1024
#define POOL_BYTES /* with no #ifndef, so that -D cannot change it */ \
    (16 * KB)

struct cell { struct cell *next; size_t list; };
static _Alignas(8) char pool[POOL_BYTES];
static struct cell *idle[32];
static size_t used;

void *malloc(size_t size)
{
    if (size > POOL_BYTES)
        return NULL;
    size_t list = 32 - __builtin_clz((size + sizeof(struct cell) - 1) | 15);
    struct cell *cell = idle[list];
    if (cell) {
        idle[list] = cell->next;
    } else if ((size_t)1 << list <= POOL_BYTES - used) {
        cell = (struct cell *)(pool + used);
        used += 1 << list;
    } else {
        return NULL;
    }
    cell->list = list;
    return cell + 1;
}

void free(void *block)
{
    if (block) {
        struct cell *cell = (struct cell *)block - 1;
        cell->next = idle[cell->list];
        idle[cell->list] = cell;
    }
}
