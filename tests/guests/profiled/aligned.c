/* Blocks from functions that need not go through memalign, and a request that is refused. */
#include <stdlib.h>

int main(void)
{
    void *block, *unused;
    if (!posix_memalign(&unused, 3, 10) || posix_memalign(&block, 64, 10))
        return 1;
    free(block);
    free(aligned_alloc(32, 64));
#ifdef __GLIBC__
    free(valloc(100));
#endif
    return 0;
}
