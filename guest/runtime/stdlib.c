/* Numbers, sorting and the environment. Nothing here depends on the host, so runs repeat. */
#include <stdint.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "runtime.h"

static unsigned digit_value(char c)
{
    unsigned letter = (c | 0x20) - 'a';
    return c >= '0' && c <= '9' ? (unsigned)c - '0' : letter < 26 ? letter + 10 : 36;
}

/* A value that is out of range wraps. */
WEAK unsigned long strtoul(const char *text, char **rest, int base)
{
    const char *at = text;
    while (*at == ' ' || *at == '\t' || *at == '\n')
        at++;
    int negative = *at == '-';
    at += negative || *at == '+';
    if ((!base || base == 16) && at[0] == '0' && (at[1] | 0x20) == 'x' && digit_value(at[2]) < 16)
        at += 2, base = 16;
    else if (!base)
        base = *at == '0' ? 8 : 10;
    unsigned long value = 0;
    for (; digit_value(*at) < (unsigned)base; text = ++at)
        value = value * base + digit_value(*at);
    if (rest)
        *rest = (char *)text;
    return negative ? -value : value;
}

WEAK long strtol(const char *text, char **rest, int base) { return strtoul(text, rest, base); }

WEAK int atoi(const char *text) { return strtol(text, NULL, 10); }

WEAK long atol(const char *text) { return strtol(text, NULL, 10); }

WEAK int abs(int value) { return value < 0 ? -value : value; }

WEAK long labs(long value) { return abs(value); }

static uint64_t seed = 1;

WEAK void srand(unsigned value) { seed = value; }

/* Knuth's 64-bit linear congruential generator; only its high bits are any good. */
WEAK int rand(void) { return (seed = seed * 6364136223846793005u + 1442695040888963407u) >> 33; }

WEAK void srandom(unsigned value) { srand(value); }

WEAK long random(void) { return rand(); }

static void swap(char *left, char *right, size_t size)
{
    for (char held; size--; *right++ = held)
        held = *left, *left++ = *right;
}

/* Shell sort, which needs no memory. */
WEAK void qsort(void *items, size_t count, size_t size, int (*compare)(const void *, const void *))
{
    char *base = items;
    for (size_t gap = count / 2; gap; gap = gap == 2 ? 1 : gap / 2 | (gap > 1))
        for (size_t next = gap; next < count; next++)
            for (size_t at = next; at >= gap; at -= gap) {
                if (compare(base + (at - gap) * size, base + at * size) <= 0)
                    break;
                swap(base + (at - gap) * size, base + at * size, size);
            }
}

WEAK char *getenv(const char *name) { return (void)name, NULL; }

WEAK time_t time(time_t *now) { return now ? *now = 0 : 0; }

WEAK clock_t clock(void) { return 0; }

WEAK int getpagesize(void) { return 4096; }

WEAK long sysconf(int name) { return name == _SC_PAGESIZE ? getpagesize() : -1; }
