/* What a program does when its second allocation fails. Its argument chooses. */
#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define IS(name) !strcmp(arguments[1], name)

char *volatile kept;

static __attribute__((noinline)) int depth(int n)
{
    char *volatile block = malloc(8);
    int below = n ? depth(n - 1) : 0;
    free(block);
    return below + 1;
}

int main(int count, char **arguments)
{
    char mode[8] = {0};
    (void)count;
    if (IS("recurse"))
        return depth(30) != 31;
    if (IS("input"))
        read(0, mode, 6), arguments[1] = mode;
    char *volatile first = malloc(100); /* first */
    if (!first)
        return 1;
    write(1, "started\n", 8);
    char *volatile second = malloc(20); /* second */
    if (!second) {
        if (IS("abort"))
            abort();
        assert(!IS("assert"));
        if (IS("errno") && errno == ENOMEM)
            return free(first), 3;
        if (IS("leak"))
            return first = NULL, 1;
        if (IS("halt"))
            for (;;)
                ;
        while (IS("spin"))
            kept = first;
        if (IS("later"))
            free(first), assert(kept);
    }
    strcpy(second, arguments[1]); /* unchecked */
    free(second);
    free(first);
    return 0;
}
