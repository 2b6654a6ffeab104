/* A bump heap with no lock, which loads and stores its cursor inside one Thumb-2 IT block. */
#include <stddef.h>

static _Alignas(8) char memory[4096];
static char *cursor = memory;

void *malloc(size_t size)
{
    char *block = NULL, *next;
    if (size > 64 || cursor > memory + sizeof memory - 256)
        return NULL;
    __asm__ volatile("cmp r0, r0; ittt eq; ldreq %0, [%2]; addeq %1, %0, #64; streq %1, [%2]"
                     : "+&r"(block), "=&r"(next)
                     : "r"(&cursor)
                     : "cc", "memory");
    return block;
}
