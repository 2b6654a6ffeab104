/* A program that uses the C library as programs do, and misbehaves when asked to. */
#include <assert.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int constructed;
static volatile float half = 0.5f;

__attribute__((constructor)) static void construct(void) { constructed = 42; }

int main(int argc, char **argv)
{
    const char *wish = argc > 1 ? argv[1] : "";
    char *text = malloc(16);
    strcpy(text, "hello");
    text = realloc(text, 20);
    errno = 0;
    int refused = !malloc(0xfffffff0) && errno == ENOMEM;
    printf("%s %d %d %d\n", text, constructed, refused, (int)(half * 6));
#ifndef NO_INPUT
    if (!strcmp(wish, "echo"))
        fputs(fgets(text, 20, stdin), stdout);
#endif
    while (!strcmp(wish, "spin"))
        ;
    assert(strcmp(wish, "assert"));
    if (!strcmp(wish, "device"))
        *(volatile int *)0x40004400 = 1;
    free(text); /* first free */
    if (!strcmp(wish, "twice"))
        free(text); /* second free */
    return strcmp(wish, "fail") ? 0 : 3;
}
