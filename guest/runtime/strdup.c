/* Apart from the other string functions, so that using those does not ask for a malloc. */
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

WEAK char *strndup(const char *text, size_t limit)
{
    size_t length = strnlen(text, limit);
    char *copy = malloc(length + 1);
    if (!copy)
        return NULL;
    copy[length] = 0;
    return memcpy(copy, text, length);
}

WEAK char *strdup(const char *text) { return strndup(text, (size_t)-1); }
