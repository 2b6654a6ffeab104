/* An arena as a native libFuzzer target that looks for overlaps. ARENA is its source file, and
   FORGET clears whatever state its initBloc leaves. Each two bytes of input are one call. */
#define end heap
#define main arena_main
#include ARENA
#undef main
#include <stdlib.h>
#include <string.h>

enum { SLOTS = 8, HEAP_SIZE = 1 << 20 };

_Alignas(PAGE) char heap[HEAP_SIZE];
static size_t used;

int brk_(void *address)
{
    size_t size = (char *)address - heap;
    if (size > HEAP_SIZE)
        return -1;
    used = size > used ? size : used;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t length)
{
    char *block[SLOTS] = {0};
    size_t size[SLOTS];
    uint64_t stat;
    memset(heap, 0, used);
    used = 0;
    FORGET;
    initBloc();
    for (; length >= 2; data += 2, length -= 2) {
        int slot = data[0] % SLOTS;
        if (block[slot]) {
            sysFree(block[slot], size[slot], &stat);
            block[slot] = NULL;
            continue;
        }
        size[slot] = data[1] * 64 + 1;
        char *made = sysAlloc(size[slot], &stat);
        for (int other = 0; made && other < SLOTS; other++)
            if (block[other] && made < block[other] + size[other] && block[other] < made + size[slot])
                abort();
        block[slot] = made;
    }
    return 0;
}
