/* A sound program. It gives the C library blocks with no byte to spare, at every alignment, so a
   function that reads a word at a time reads beside them. It checks the answers, and frees all. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <wchar.h>

#define EXPECT(condition) expect(condition, __LINE__)
#define COUNT(array) (sizeof(array) / sizeof *(array))

static void expect(int holds, int line)
{
    if (!holds) {
        printf("wrong answer at line %d\n", line);
        exit(1);
    }
}

/* `size` bytes that start `offset` bytes into a block and end with it. */
static char *take(size_t offset, size_t size) { return (char *)malloc(offset + size) + offset; }

/* Letters from a to d, of which the last is a z. */
static void fill(char *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        bytes[i] = i + 1 < length ? 'a' + i % 4 : 'z';
}

static void search_text(const char *text, size_t length)
{
    const char *end = text + length, *last = length ? end - 1 : NULL;
    EXPECT(strlen(text) == length);
    EXPECT(strnlen(text, length + 100) == length);
    EXPECT(strchr(text, '#') == NULL);
    EXPECT(strchr(text, 'z') == last);
    EXPECT(index(text, 0) == end);
    EXPECT(strrchr(text, '#') == NULL);
    EXPECT(rindex(text, 'z') == last);
    EXPECT(strchrnul(text, '#') == end);
    EXPECT(rawmemchr(text, 0) == end);
    /* C lets the count be too large if the byte is found in time. */
    EXPECT(memchr(text, 0, length + 100) == end);
    EXPECT(strstr(text, "z") == last);
    EXPECT(strstr(text, "z#") == NULL);
    EXPECT(strstr(text, "bcdz#") == NULL);
    EXPECT(strcasestr(text, "Z") == last);
    EXPECT(strspn(text, "abcdz") == length);
    EXPECT(strcspn(text, "#!") == length);
    EXPECT(strpbrk(text, "#z") == last);
}

/* The text is now the needle, or the set of characters. */
static void search_for_text(const char *text, size_t length)
{
    EXPECT(strstr(text, text) == text);
    EXPECT(strspn("z#", text) == (length > 0));
    EXPECT(strcspn("#!", text) == 2);
    EXPECT(strpbrk("#!", text) == NULL);
}

static void copy_text(char *copy, const char *text, size_t length)
{
    EXPECT(strcpy(copy, text) == copy);
    EXPECT(strcmp(copy, text) == 0);
    EXPECT(stpcpy(copy, text) == copy + length);
    EXPECT(strncmp(copy, text, length + 100) == 0);
    EXPECT(strncpy(copy, "", length + 1) == copy);
    EXPECT(strcat(copy, text) == copy);
    EXPECT(strcasecmp(copy, text) == 0);
    EXPECT(stpncpy(copy, text, length + 1) == copy + length);
    EXPECT(strncasecmp(copy, text, length + 100) == 0);
    copy[length / 2] = 0;
    EXPECT(strncat(copy, text + length / 2, length + 100) == copy);
    EXPECT(strcoll(copy, text) == 0);
    EXPECT(memccpy(copy, text, 0, length + 1) == copy + length + 1);
    if (length) {
        copy[length - 1] = 'y';
        EXPECT(strcmp(copy, text) < 0);
    }
}

static void split_text(char *copy, const char *text, size_t length)
{
    char *rest;
    EXPECT(strtok_r(strcpy(copy, text), "#", &rest) == (length ? copy : NULL));
    EXPECT(!length || strtok_r(NULL, "#", &rest) == NULL);
    rest = copy;
    strsep(&rest, "#!");
    EXPECT(rest == NULL);
}

static void format_text(char *copy, const char *text, size_t length)
{
    EXPECT(sprintf(copy, "%s", text) == (int)length);
    EXPECT(snprintf(copy, length + 1, "%s%d", text, 42) == (int)length + 2);
}

static void use_text(char *text, char *copy, size_t length)
{
    fill(text, length);
    text[length] = 0;
    search_text(text, length);
    search_for_text(text, length);
    copy_text(copy, text, length);
    split_text(copy, text, length);
    format_text(copy, text, length);
}

static void copy_bytes(char *copy, const char *bytes, size_t size)
{
    EXPECT(memset(copy, '-', size) == copy);
    EXPECT(memcpy(copy, bytes, size) == copy);
    EXPECT(memcmp(copy, bytes, size) == 0);
    bzero(copy, size);
    EXPECT(mempcpy(copy, bytes, size) == copy + size);
    EXPECT(strncmp(copy, bytes, size) == 0);
    EXPECT(strncpy(copy, bytes, size) == copy);
    EXPECT(strncasecmp(copy, bytes, size) == 0);
    EXPECT(memccpy(copy, bytes, '#', size) == NULL);
    EXPECT(memmove(copy, bytes, size) == copy);
    if (size) {
        memmove(copy + 1, copy, size - 1);
        memmove(copy, copy + 1, size - 1);
        EXPECT(memcmp(copy, bytes, size - 1) == 0);
    }
}

/* These bytes have no NUL, so only the count stops a function. */
static void use_bytes(char *bytes, char *copy, size_t size)
{
    char *last = size ? bytes + size - 1 : NULL;
    fill(bytes, size);
    EXPECT(memchr(bytes, '#', size) == NULL);
    EXPECT(memchr(bytes, 'z', size) == last);
    EXPECT(memrchr(bytes, '#', size) == NULL);
    EXPECT(memrchr(bytes, 'z', size) == last);
    EXPECT(memmem(bytes, size, "z#", 2) == NULL);
    EXPECT(strnlen(bytes, size) == size);
    copy_bytes(copy, bytes, size);
    if (size) {
        *copy = 0;
        EXPECT(strncat(copy, bytes + 1, size - 1) == copy);
        EXPECT(snprintf(copy, size, "%.*s", (int)size, bytes) == (int)size);
    }
}

static void use_wide_text(size_t length, size_t offset)
{
    wchar_t *text = (wchar_t *)malloc((offset + length + 1) * sizeof *text) + offset;
    wchar_t *copy = malloc((length + 1) * sizeof *copy);
    wmemset(text, L'w', length)[length] = 0;
    EXPECT(wcslen(text) == length);
    EXPECT(wcsnlen(text, length + 100) == length);
    EXPECT(wcschr(text, L'#') == NULL);
    EXPECT(wcsrchr(text, L'#') == NULL);
    EXPECT(wmemchr(text, L'#', length + 1) == NULL);
    EXPECT(wcscpy(copy, text) == copy);
    EXPECT(wcscmp(copy, text) == 0);
    EXPECT(wmemcmp(copy, text, length + 1) == 0);
    free(text - offset);
    free(copy);
}

static void use_numbers(size_t digits, size_t offset)
{
    char *text = take(offset, digits + 1), *word = malloc(digits + 1), *end;
    long expected = 0, scanned;
    for (size_t i = 0; i < digits; i++) {
        text[i] = '1' + i;
        expected = expected * 10 + i + 1;
    }
    text[digits] = 0;
    EXPECT(atoi(text) == expected);
    EXPECT(strtol(text, &end, 10) == expected && end == text + digits);
    EXPECT(strtoul(text, &end, 0) == (unsigned long)expected);
    EXPECT(strtod(text, &end) == expected && end == text + digits);
    EXPECT(sscanf(text, "%ld", &scanned) == 1 && scanned == expected);
    EXPECT(sscanf(text, "%s", word) == 1 && strcmp(word, text) == 0);
    EXPECT(sprintf(word, "%ld", expected) == (int)digits);
    /* Some libraries print no floating point unless they are linked to. */
    snprintf(word, digits + 1, "%f", expected / 7.0);
    printf("%ld %#lx %-12s %.3f %g %e\n", expected, expected, text, expected / 3.0, 1e-5, 1e100);
    free(text - offset);
    free(word);
}

static int compare_ints(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

static int compare_triples(const void *left, const void *right) { return memcmp(left, right, 3); }

static void sort(size_t count)
{
    int *numbers = malloc(count * sizeof *numbers), largest = count - 1;
    char *triples = malloc(count * 3);
    for (size_t i = 0; i < count; i++)
        numbers[i] = largest - i;
    fill(triples, count * 3);
    qsort(numbers, count, sizeof *numbers, compare_ints);
    qsort(triples, count, 3, compare_triples);
    EXPECT(bsearch(&largest, numbers, count, sizeof *numbers, compare_ints) == numbers + largest);
    free(numbers);
    free(triples);
}

static void use(size_t length, size_t offset)
{
    /* Each length has one copy that is aligned as its source is, and seven that are not. */
    size_t other = (2 * offset + length) % 8, size = length + 1;
    char *source = take(offset, size), *copy = take(other, size);
    /* Allocation and output are slow under trace, so each length has them at one offset. */
    int thorough = offset == length % 8;

    use_text(source, copy, length);
    if (thorough) {
        free(strdup(source));
        printf("%5s|", source);
        fputs(source, stdout);
        puts(source);
        use_wide_text(length, length / 4 % 4);
    }
    use_bytes(source + size, copy + size, 0);
    use_bytes(source, copy, size);
    if (thorough) {
        free(strndup(source, size));
        EXPECT(fwrite(source, 1, size, stdout) == size);
        printf("|%.*s\n", (int)size, source);
    }
    free(source - offset);
    free(copy - other);
}

int main(void)
{
    static const size_t counts[] = {1, 2, 7, 40, 300};
    for (size_t offset = 0; offset < 8; offset++) {
        for (size_t length = 0; length <= 70; length++)
            use(length, offset);
        use(129 + 19 * offset, offset);
        use_numbers(1 + offset, offset);
        use_numbers(9 - offset, offset);
    }
    use(4097, 1);
    use(4102, 0);
    for (size_t i = 0; i < COUNT(counts); i++)
        sort(counts[i]);
    puts("done");
    return 0;
}
