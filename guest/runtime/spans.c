/* Apart from the other string functions, because few programs use them. */
#include <string.h>

#include "runtime.h"

static size_t span(const char *text, const char *set, int inside)
{
    size_t length = 0;
    while (text[length] && (strchr(set, text[length]) != NULL) == inside)
        length++;
    return length;
}

WEAK size_t strspn(const char *text, const char *set) { return span(text, set, 1); }

WEAK size_t strcspn(const char *text, const char *set) { return span(text, set, 0); }
