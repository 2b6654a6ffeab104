/* Asserts what a guest sees of its break through the real trap, then reads past it. */
#include <assert.h>
#include <plan9.h>

enum { PAGE = 4096 };

int main(void)
{
    volatile char *first = (char *)(((uintptr_t)end + PAGE - 1) & -PAGE), *second = first + PAGE;
    int base = brk_(0);
    assert(base > 0 && base % PAGE == 0 && base <= (int)first);
    assert(brk_((void *)1) == -1);

    assert(brk_((void *)(second + 1)) == 0);
    assert(first[0] == 0 && second[PAGE - 1] == 0);
    first[PAGE - 1] = second[0] = 1;

    assert(brk_((void *)(first + 1)) == 0);
    assert(brk_((void *)(second + 1)) == 0);
    assert(first[PAGE - 1] == 1 && second[0] == 0);

    assert(brk_((void *)second) == 0);
    return second[0];
}
