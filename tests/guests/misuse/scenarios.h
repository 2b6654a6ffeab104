/* What the C and C++ scenarios share. A program takes `NAME... faulty|sound`.

   The line at fault ends with a comment that holds the scenario's name, a colon and the check.
   The sound twin runs that same line, so the compiler can neither drop nor move the fault. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct scenario {
    const char *name;
    void (*run)(int faulty);
    struct scenario *next;
};

static struct scenario *scenarios;

/* Begins a function of `faulty`, which is 0 or 1, and lists it before main starts. */
#define SCENARIO(name)                                                                             \
    static void name(int faulty);                                                                  \
    __attribute__((constructor)) static void list_##name(void)                                     \
    {                                                                                              \
        static struct scenario entry = {#name, name, NULL};                                        \
        entry.next = scenarios;                                                                    \
        scenarios = &entry;                                                                        \
    }                                                                                              \
    static void name(int faulty)

/* The compiler must have the value, and must suppose that all memory is read and written here.
   After a call, it also prevents a tail call, which would leave no trace of the calling line. */
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

/* Stale copies of a pointer would otherwise lie in the frames that exit is about to take. */
static __attribute__((noinline, no_sanitize_address, unused)) void wipe_the_stack(void)
{
    volatile uint32_t words[1024];
    for (int i = 0; i < 1024; i++)
        words[i] = 0;
    USE(words);
}

static struct scenario *named(const char *name)
{
    for (struct scenario *each = scenarios; each; each = each->next)
        if (!strcmp(each->name, name))
            return each;
    fprintf(stderr, "there is no scenario %s\n", name);
    exit(2);
}

int main(int argc, char **argv)
{
    int faulty = argc > 2 && !strcmp(argv[argc - 1], "faulty");
    if (!faulty && (argc < 3 || strcmp(argv[argc - 1], "sound"))) {
        fputs("usage: PROGRAM NAME... faulty|sound\n", stderr);
        return 2;
    }
    for (int i = 1; i < argc - 1; i++)
        named(argv[i])->run(faulty);
#ifdef __SANITIZE_ADDRESS__
    wipe_the_stack();
#endif
    return 0;
}
