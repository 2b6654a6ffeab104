/* Linux's memory calls, each result printed so that two kernels can be compared. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAGE 4096
#define SHOW(claim) printf("%s: %d\n", #claim, (int)(claim))

static char *map(void *address, size_t size, int flags)
{
    return mmap(address, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    long top = syscall(SYS_brk, 0);
    SHOW(syscall(SYS_brk, top + 3) - top);
    SHOW(syscall(SYS_brk, 0xfffff000) - top);
    SHOW(syscall(SYS_brk, PAGE) - top);
    SHOW(syscall(SYS_brk, top) - top);

    char *pages = map(NULL, 4 * PAGE, 0);
    pages[0] = pages[PAGE] = pages[2 * PAGE] = 7;
    SHOW(mremap(pages, PAGE, 2 * PAGE, 0) == MAP_FAILED && errno == ENOMEM);
    char *moved = mremap(pages, PAGE, 64 * PAGE, MREMAP_MAYMOVE);
    SHOW(moved != pages && moved[0] == 7 && moved[PAGE] == 0);
    SHOW(mremap(moved, 64 * PAGE, PAGE, 0) == moved);
    SHOW(map(pages + PAGE, PAGE, MAP_FIXED)[0]);
    SHOW(madvise(pages + 2 * PAGE, PAGE, MADV_DONTNEED) + pages[2 * PAGE]);
    SHOW(munmap(pages + 1, PAGE) == -1 && errno == EINVAL);
    SHOW(map(NULL, 0, 0) == MAP_FAILED && errno == EINVAL);
    SHOW(map(NULL, 0xfffff000, 0) == MAP_FAILED && errno == ENOMEM);
    SHOW(munmap(pages + PAGE, PAGE) + mprotect(moved, PAGE, PROT_READ));
    SHOW(write(1, pages + PAGE, 1) == -1 && errno == EFAULT);
    if (argc > 1)
        *(volatile char *)(argv[1][0] == 'u' ? pages + PAGE : moved) = 1;
    return 0;
}
