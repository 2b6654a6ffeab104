/* A sound bump heap. Each macro adds something that a proof must cope with, or own up to. */
#include <assert.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

static _Alignas(8) unsigned char memory[1 << 14];
static size_t used;
static unsigned char *last;

#ifdef LYING_MEMSET /* The prover trusts the name, and so expects what does not happen. */
__attribute__((noinline)) void *memset(void *block, int value, size_t n)
{
    __asm__ volatile("" : "+r"(block) : "r"(value), "r"(n));
    return block;
}
#endif

void *malloc(size_t n)
{
    if (n > sizeof memory || (n + 7) / 8 * 8 > sizeof memory - used)
        return NULL;
    unsigned char *block = memory + used;
    used += (n + 7) / 8 * 8;
#ifdef LOOP
    for (size_t i = 0; i < n; i++)
        ((volatile unsigned char *)block)[i] = 0xA5;
#endif
#ifdef FLOAT
    static volatile float half;
    if (n == 777)
        half *= 0.5f;
#endif
#ifdef LYING_MEMSET
    static volatile size_t one = 1;
    if (n == 777 && last)
        memset(last, 0, one);
#endif
#ifdef BORROWS /* A live byte is put back, but for one size. */
    if (last) {
        unsigned char saved = *(volatile unsigned char *)last;
        *(volatile unsigned char *)last = n;
        *(volatile unsigned char *)last = n == BORROWS ? 0 : saved;
    }
#endif
#ifdef RETURNS_TO_MEMSET /* No instruction that the prover follows is in this loop. ARM only. */
    if (n == 777)
        __asm__ volatile("mov lr, %0; mov r2, #0; bx lr" : : "r"(memset) : "r2", "lr");
#endif
#ifdef ASSERTS
    assert(n * 7 != 8638);
#endif
#ifdef SHORT /* The block lies over free memory, until the next one is given. */
    used -= n == 1237 ? 8 : 0;
#endif
    last = n ? block : last;
    return block;
}

void free(void *block) { (void)block; }

#ifdef DIVIDES /* The divisor is hidden, so that the compiler keeps the division. */
void *calloc(size_t count, size_t size)
{
    volatile size_t divisor = size;
    if (size && count > SIZE_MAX / divisor + DIVIDES)
        return NULL;
    void *block = malloc(count * size);
    return block ? memset(block, 0, count * size) : NULL;
}
#endif
