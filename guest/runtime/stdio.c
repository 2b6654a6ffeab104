/* Unbuffered output. printf knows the flags - 0 #, widths, string precision, and c s p d i u x X o
   with any length; floating point is shown as a question mark. */
#include <plan9.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "runtime.h"

/* A stream is only its descriptor. */
WEAK FILE *const stdout = (FILE *)1;
WEAK FILE *const stderr = (FILE *)2;

/* Text goes to `buffer`. With a `stream`, a full buffer is written out; without, it is cut. */
struct sink {
    FILE *stream;
    char *buffer;
    size_t room, used, total;
};

WEAK ssize_t write(int fd, const void *data, size_t size)
{
    return plan9_pwrite(fd, data, size, -1, -1);
}

WEAK ssize_t read(int fd, void *data, size_t size) { return plan9_pread(fd, data, size, -1, -1); }

static void put(struct sink *sink, char c)
{
    if (sink->stream && sink->used == sink->room) {
        write((int)sink->stream, sink->buffer, sink->used);
        sink->used = 0;
    }
    if (sink->used < sink->room)
        sink->buffer[sink->used++] = c;
    sink->total++;
}

/* Long division by 16-bit digits, so that printing needs no 64-bit helper from the compiler. */
static unsigned take_digit(uint64_t *value, unsigned base)
{
    uint32_t rest = 0;
    uint64_t quotient = 0;
    for (int shift = 48; shift >= 0; shift -= 16) {
        uint32_t part = rest << 16 | (uint16_t)(*value >> shift);
        uint32_t whole = base == 10 ? part / 10 : base == 16 ? part / 16 : part / 8;
        rest = part - whole * base;
        quotient = quotient << 16 | whole;
    }
    *value = quotient;
    return rest;
}

static int take_number(const char **format, va_list *arguments)
{
    if (**format == '*') {
        ++*format;
        return va_arg(*arguments, int);
    }
    int number = 0;
    while (**format >= '0' && **format <= '9')
        number = number * 10 + *(*format)++ - '0';
    return number;
}

/* One conversion; `format` is just past its percent sign. Returns the rest of the format. */
static const char *convert(struct sink *sink, const char *format, va_list *arguments)
{
    int left = 0, zeros = 0, alternate = 0, longs = 0;
    for (; *format && strchr("-0#+ ", *format); format++)
        left |= *format == '-', zeros |= *format == '0', alternate |= *format == '#';
    int width = take_number(&format, arguments), precision = -1;
    if (*format == '.')
        format++, precision = take_number(&format, arguments);
    for (; *format && strchr("hlzjt", *format); format++)
        longs += (*format == 'l') + 2 * (*format == 'j');

    char kind = *format, digits[24], *stop = digits + sizeof digits, *text = stop;
    const char *prefix = "";
    if (kind == 's') {
        text = va_arg(*arguments, char *);
        text = text ? text : "(null)";
        for (stop = text; stop - text != precision && *stop;)
            stop++;
    } else if (kind && strchr("diuxXop", kind)) {
        int is_signed = kind == 'd' || kind == 'i';
        uint64_t value = longs > 1   ? va_arg(*arguments, uint64_t)
                         : is_signed ? (uint64_t)va_arg(*arguments, int)
                                     : va_arg(*arguments, unsigned);
        unsigned base = kind == 'o' ? 8 : is_signed || kind == 'u' ? 10 : 16;
        if (is_signed && (int64_t)value < 0)
            prefix = "-", value = -value;
        else if (kind == 'p' || (alternate && base == 16 && value))
            prefix = "0x";
        do
            *--text = (kind == 'X' ? "0123456789ABCDEF" : "0123456789abcdef")[take_digit(&value, base)];
        while (value);
    } else if (kind && strchr("eEfFgG", kind)) {
        (void)va_arg(*arguments, uint64_t);
        *--text = '?';
    } else if (kind) {
        *--text = kind == 'c' ? va_arg(*arguments, int) : kind;
    }

    int padding = width - (stop - text) - (int)strlen(prefix);
    for (; !left && !zeros && padding > 0; padding--)
        put(sink, ' ');
    while (*prefix)
        put(sink, *prefix++);
    for (; !left && padding > 0; padding--)
        put(sink, '0');
    while (text < stop)
        put(sink, *text++);
    for (; padding > 0; padding--)
        put(sink, ' ');
    return format + (kind != 0);
}

static void print(struct sink *sink, const char *format, va_list given)
{
    va_list arguments;
    va_copy(arguments, given);
    while (*format) {
        if (*format == '%')
            format = convert(sink, format + 1, &arguments);
        else
            put(sink, *format++);
    }
    va_end(arguments);
}

WEAK int vfprintf(FILE *stream, const char *format, va_list arguments)
{
    char buffer[256];
    struct sink sink = {stream, buffer, sizeof buffer, 0, 0};
    print(&sink, format, arguments);
    write((int)stream, buffer, sink.used);
    return sink.total;
}

WEAK int vsnprintf(char *buffer, size_t size, const char *format, va_list arguments)
{
    struct sink sink = {NULL, buffer, size ? size - 1 : 0, 0, 0};
    print(&sink, format, arguments);
    if (size)
        buffer[sink.used] = 0;
    return sink.total;
}

#define WITH_ARGUMENTS(call)                                                                       \
    va_list arguments;                                                                             \
    va_start(arguments, format);                                                                   \
    int length = call;                                                                             \
    va_end(arguments);                                                                             \
    return length

WEAK int printf(const char *format, ...) { WITH_ARGUMENTS(vfprintf(stdout, format, arguments)); }

WEAK int fprintf(FILE *stream, const char *format, ...)
{
    WITH_ARGUMENTS(vfprintf(stream, format, arguments));
}

WEAK int snprintf(char *buffer, size_t size, const char *format, ...)
{
    WITH_ARGUMENTS(vsnprintf(buffer, size, format, arguments));
}

WEAK int sprintf(char *buffer, const char *format, ...)
{
    WITH_ARGUMENTS(vsnprintf(buffer, (size_t)-1, format, arguments));
}

WEAK int vprintf(const char *format, va_list arguments) { return vfprintf(stdout, format, arguments); }

WEAK int fputs(const char *text, FILE *stream) { return fprintf(stream, "%s", text); }

WEAK int puts(const char *text) { return printf("%s\n", text); }

WEAK int fputc(int c, FILE *stream) { return fprintf(stream, "%c", c), c; }

WEAK int putc(int c, FILE *stream) { return fputc(c, stream); }

WEAK int putchar(int c) { return fputc(c, stdout); }

WEAK size_t fwrite(const void *data, size_t size, size_t count, FILE *stream)
{
    return write((int)stream, data, size * count) < 0 ? 0 : count;
}

WEAK void perror(const char *text) { fprintf(stderr, "%s\n", text); }

WEAK int setvbuf(FILE *stream, char *buffer, int mode, size_t size)
{
    return (void)stream, (void)buffer, (void)mode, (void)size, 0;
}

WEAK void setbuf(FILE *stream, char *buffer) { (void)stream, (void)buffer; }

WEAK int fflush(FILE *stream) { return (void)stream, 0; }
