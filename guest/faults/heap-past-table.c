/* Rounding takes a size just under the limit to a size class that the table lacks. */
#include <stdint.h>
#include <stdlib.h>

enum { GRAIN = 16, LIMIT = 1 << 30, CLASSES = 26, POOL = 1 << 16 };

/* Class c holds blocks of 32 << c bytes. A free block starts with the link to the next. */
static struct {
    void *lists[CLASSES];
    _Alignas(8) char pool[POOL];
} heap;
static uint8_t class_at[POOL / GRAIN];
static size_t used;

void *malloc(size_t n)
{
    if (n == 0 || n >= LIMIT)
        return NULL;
    int class = 27 - __builtin_clz((n + GRAIN - 1) & -GRAIN); /* 26 for the last 15 sizes */
    void **list = heap.lists + class;
    while (!*list && list + 1 < heap.lists + CLASSES)
        list++;
    void **block = *list;
    if (block) {
        *list = *block;
    } else if (32u << class <= POOL - used) {
        block = (void **)(heap.pool + used);
        class_at[used / GRAIN] = class;
        used += 32u << class;
    }
    return block;
}

void free(void *block)
{
    if (block) {
        void **list = &heap.lists[class_at[((char *)block - heap.pool) / GRAIN]];
        *(void **)block = *list;
        *list = block;
    }
}
