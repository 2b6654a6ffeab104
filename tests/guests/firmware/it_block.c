/* A malloc that is right only if a hook inside a Thumb-2 IT block leaves later code alone. */
#include <stddef.h>

static _Alignas(8) char heap[64];

void *malloc(size_t size)
{
    char *block = heap;
    if (size > 8)
        return NULL;
    __asm__ volatile("   cmp %0, %0\n"
                     "   it eq\n"
                     "   ldreq r2, [%0]\n"
                     "   cmp %0, #0\n"
                     "   b 1f\n"
                     "1: add %0, #8\n"
                     : "+r"(block) : : "r2", "cc");
    return block;
}

void free(void *block) { (void)block; }

int main(void) { return 0; }
