/* Programs that lean on their allocator in ways that --memcheck must not disturb. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define IS(name) !strcmp(arguments[1], name)

char *volatile kept[601];
volatile char sink;

/* Held blocks must be given up for a request that needs nearly all of a 64 KiB heap. */
static int large_after_small(void)
{
    for (int round = 0; round < 5; round++) {
        for (int i = 0; i < 40; i++)
            free(kept[0] = malloc(100));
        if (!(kept[0] = malloc(62000)))
            return 1;
        free(kept[0]);
    }
    char *volatile stale = malloc(40);
    free(stale);
    kept[0] = malloc(40);
    sink = stale[0]; /* after-the-large-one */
    return 0;
}

static int echo_and_fill(void)
{
    char line[8] = {0};
    int count = 0;
    read(0, line, sizeof line - 1);
    printf("read %s", line);
    kept[0] = malloc(8);
    sink = kept[0][8]; /* before-the-restart */
    while (count < 600 && (kept[count + 1] = malloc(200)))
        count++;
    printf("%d blocks\n", count);
    return 0;
}

static int use_all_that_is_told(void)
{
    char *block = kept[0] = malloc(21);
    memset(block, 1, malloc_usable_size(block));
    return 0;
}

static int own_break(void)
{
    for (int i = 0; i < 20; i++) {
        char *mine = sbrk(64);
        kept[i] = malloc(3000);
        memset(mine, 0, 64);
        *(char *volatile *)mine = malloc(10);
    }
    return 0;
}

static int wreck_headers(void)
{
    for (int i = 0; i < 300; i++) {
        volatile char *block = malloc(24);
        for (int at = -8; at < 0; at++)
            block[at] = 0xFF; /* wrecks */
        free((char *)block);
    }
    return 0;
}

static int rare_block_outlasts_a_busy_loop(void)
{
    char *volatile rare = malloc(64); /* rare */
    free(rare);
    for (int i = 0; i < 50000; i++)
        free(kept[0] = malloc(64 + i % 2000));
    kept[0] = malloc(64);
    sink = rare[0]; /* long-after */
    return 0;
}

static int huge_block(void)
{
    char *volatile block = malloc(600 << 20);
    block[0] = block[300 << 20] = block[(600 << 20) - 1] = 1;
    block[600 << 20] = 1; /* past-the-huge */
    free(block);
    return 0;
}

static __attribute__((noinline)) char *copy_of(const char *text) { return strdup(text); }

static int leak_in_three_places(void)
{
    for (int i = 0; i < 5; i++)
        kept[0] = copy_of("first");
    kept[0] = copy_of("second");
    char **list = malloc(8);
    list[0] = malloc(4000);
    kept[0] = (char *)list;
    kept[0] = NULL;
    return 0;
}

static __attribute__((noinline)) char *other_holder(void) { return malloc(32); }

static int free_twice_after_reuse(void)
{
    char *volatile first = malloc(32); /* first-holder */
    free(first);
    for (int i = 0; i < 10; i++)
        free(other_holder());
    free(first);
    return 0;
}

int main(int count, char **arguments)
{
    (void)count;
    return IS("large")    ? large_after_small()
           : IS("fill")   ? echo_and_fill()
           : IS("usable") ? use_all_that_is_told()
           : IS("sbrk")   ? own_break()
           : IS("wreck")  ? wreck_headers()
           : IS("rare")   ? rare_block_outlasts_a_busy_loop()
           : IS("huge")   ? huge_block()
           : IS("leaks")  ? leak_in_three_places()
                          : free_twice_after_reuse();
}
