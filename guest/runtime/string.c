/* The string functions that allocators and their test programs reach for. */
#include <errno.h>
#include <string.h>

#include "runtime.h"

WEAK size_t strnlen(const char *text, size_t limit)
{
    size_t length = 0;
    while (length < limit && text[length])
        length++;
    return length;
}

WEAK size_t strlen(const char *text) { return strnlen(text, (size_t)-1); }

WEAK int strncmp(const char *left, const char *right, size_t limit)
{
    for (; limit && *left && *left == *right; limit--)
        left++, right++;
    return limit ? (unsigned char)*left - (unsigned char)*right : 0;
}

WEAK int strcmp(const char *left, const char *right) { return strncmp(left, right, (size_t)-1); }

WEAK char *strcpy(char *to, const char *from) { return memcpy(to, from, strlen(from) + 1); }

WEAK char *strncpy(char *to, const char *from, size_t size)
{
    for (size_t i = 0; i < size; i++)
        to[i] = *from ? *from++ : 0;
    return to;
}

WEAK char *strcat(char *to, const char *from)
{
    strcpy(to + strlen(to), from);
    return to;
}

WEAK char *strchr(const char *text, int c) { return memchr(text, c, strlen(text) + 1); }

WEAK char *strrchr(const char *text, int c)
{
    for (size_t at = strlen(text) + 1; at--;)
        if (text[at] == (char)c)
            return (char *)text + at;
    return NULL;
}

WEAK char *strstr(const char *text, const char *part)
{
    for (size_t length = strlen(part); strncmp(text, part, length); text++)
        if (!*text)
            return NULL;
    return (char *)text;
}

WEAK char *strerror(int error) { return error == ENOMEM ? "Out of memory" : "Error"; }

WEAK int ffs(int bits) { return __builtin_ffs(bits); }
