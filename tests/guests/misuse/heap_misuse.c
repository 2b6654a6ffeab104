/* Small misuses of the heap, each with a sound twin that goes right up to the boundary. */
#include <malloc.h>
#include <unistd.h>

#include "scenarios.h"

struct node {
    struct node *next;
    int value;
};

/* A block of letters, with no NUL. */
static char *letters(size_t size) { return memset(malloc(size), 'a', size); }

/* A block of letters whose last byte is a NUL only if `terminated`. */
static char *text_of(size_t size, int terminated)
{
    char *text = letters(size);
    if (terminated)
        text[size - 1] = 0;
    return text;
}

static struct node *list_of(int length)
{
    struct node *head = NULL;
    while (length--) {
        struct node *node = malloc(sizeof *node);
        *node = (struct node){head, length};
        head = node;
    }
    return head;
}

static void free_list(struct node *node)
{
    while (node) {
        struct node *next = node->next;
        free(node);
        node = next;
    }
}

/* Overruns by the program's own loads and stores */

#define WRITES(name, type, count, sound, step)                                                     \
    SCENARIO(name)                                                                                 \
    {                                                                                              \
        volatile type *items = malloc(count * sizeof *items);                                      \
        items[sound + step * faulty] = 1;                                                          \
        free((void *)items);                                                                       \
    }

#define READS(name, type, count, sound, step)                                                      \
    SCENARIO(name)                                                                                 \
    {                                                                                              \
        volatile type *items = calloc(count, sizeof *items);                                       \
        USE(items[sound + step * faulty] != 0);                                                    \
        free((void *)items);                                                                       \
    }

#define AFTER(access, name, type, count) access(name, type, count, count - 1, 1)
#define BEFORE(access, name, type, count) access(name, type, count, 0, -1)

AFTER(WRITES, write_after_1, char, 1)               /* write_after_1: overrun */
AFTER(WRITES, write_after_7, char, 7)               /* write_after_7: overrun */
AFTER(WRITES, write_after_8, char, 8)               /* write_after_8: overrun */
AFTER(WRITES, write_after_13, char, 13)             /* write_after_13: overrun */
AFTER(WRITES, write_after_16, char, 16)             /* write_after_16: overrun */
AFTER(WRITES, write_after_4096, char, 4096)         /* write_after_4096: overrun */
AFTER(READS, read_after_1, char, 1)                 /* read_after_1: overrun */
AFTER(READS, read_after_13, char, 13)               /* read_after_13: overrun */
AFTER(READS, read_after_16, char, 16)               /* read_after_16: overrun */
AFTER(READS, read_after_200000, char, 200000)       /* read_after_200000: overrun */
AFTER(WRITES, write_short_after, uint16_t, 5)       /* write_short_after: overrun */
AFTER(READS, read_short_after, uint16_t, 3)         /* read_short_after: overrun */
AFTER(WRITES, write_word_after, uint32_t, 3)        /* write_word_after: overrun */
AFTER(READS, read_word_after, uint32_t, 5)          /* read_word_after: overrun */
AFTER(WRITES, write_double_word_after, uint64_t, 2) /* write_double_word_after: overrun */
AFTER(READS, read_double_after, double, 3)          /* read_double_after: overrun */
BEFORE(WRITES, write_before, char, 10)              /* write_before: overrun */
BEFORE(READS, read_before, char, 10)                /* read_before: overrun */
BEFORE(WRITES, write_short_before, uint16_t, 4)     /* write_short_before: overrun */
BEFORE(READS, read_word_before, uint32_t, 4)        /* read_word_before: overrun */
BEFORE(READS, read_double_word_before, uint64_t, 4) /* read_double_word_before: overrun */

SCENARIO(write_to_empty)
{
    volatile char *block = malloc(!faulty);
    *block = 1; /* write_to_empty: overrun */
    free((void *)block);
}

SCENARIO(read_after_empty)
{
    volatile char *block = calloc(faulty ? 0 : 2, 1);
    USE(block[1]); /* read_after_empty: overrun */
    free((void *)block);
}

SCENARIO(word_read_partly_after)
{
    volatile uint32_t *words = calloc(8 - faulty, 1);
    USE(words[1]); /* word_read_partly_after: overrun */
    free((void *)words);
}

SCENARIO(double_word_written_partly_after)
{
    volatile uint64_t *words = malloc(16 - 4 * faulty);
    words[1] = 1; /* double_word_written_partly_after: overrun */
    free((void *)words);
}

struct __attribute__((packed)) unaligned {
    uint32_t word;
};

SCENARIO(unaligned_word_partly_after)
{
    char *packet = letters(13);
    struct unaligned *checksum = (struct unaligned *)(packet + 9 + faulty);
    checksum->word = 0; /* unaligned_word_partly_after: overrun */
    USE(packet);
    free(packet);
}

SCENARIO(unaligned_word_partly_before)
{
    char *packet = letters(12);
    struct unaligned *tag = (struct unaligned *)(packet - faulty);
    USE(tag->word); /* unaligned_word_partly_before: overrun */
    free(packet);
}

SCENARIO(loop_one_too_far)
{
    volatile int *squares = malloc(10 * sizeof *squares);
    for (int i = 0; i < 10 + faulty; i++)
        squares[i] = i * i; /* loop_one_too_far: overrun */
    free((void *)squares);
}

/* The access skips the 36 bytes that follow the block, and there are live blocks around it. */
SCENARIO(column_one_row_too_far)
{
    char *below = letters(400);
    volatile int(*rows)[10] = calloc(10, sizeof *rows);
    char *above = letters(400);
    for (int row = 0; row < 10 + faulty; row++)
        USE(rows[row][9]); /* column_one_row_too_far: overrun */
    free(below);
    free((void *)rows);
    free(above);
}

SCENARIO(stride_before_the_start)
{
    char *below = letters(384);
    volatile int(*rows)[6] = calloc(16, sizeof *rows);
    for (int row = 15; row >= -faulty; row--)
        rows[row][0] = row; /* stride_before_the_start: overrun */
    free(below);
    free((void *)rows);
}

SCENARIO(size_of_the_pointer)
{
    struct node *node = malloc(faulty ? sizeof node : sizeof *node);
    node->value = 1; /* size_of_the_pointer: overrun */
    USE(node);
    free(node);
}

SCENARIO(flexible_array_too_short)
{
    struct message {
        uint16_t length;
        char body[];
    } *message = malloc(sizeof *message + 5 - faulty);
    message->length = 5;
    USE(message);
    message->body[message->length - 1] = 0; /* flexible_array_too_short: overrun */
    USE(message);
    free(message);
}

SCENARIO(struct_copied_into_too_little)
{
    static struct record {
        int fields[6];
    } original;
    USE(&original);
    struct record *copy = malloc(sizeof *copy - sizeof(int) * faulty);
    *copy = original; /* struct_copied_into_too_little: overrun */
    USE(copy);
    free(copy);
}

SCENARIO(after_an_aligned_block)
{
    volatile char *block = memalign(64, 100);
    block[99 + faulty] = 1; /* after_an_aligned_block: overrun */
    free((void *)block);
}

SCENARIO(before_an_aligned_block)
{
    volatile char *block = memset(memalign(256, 32), 0, 32);
    USE(block[-faulty]); /* before_an_aligned_block: overrun */
    free((void *)block);
}

SCENARIO(after_a_shrunk_block)
{
    volatile char *block = realloc(letters(64), 21);
    USE(block[20 + faulty]); /* after_a_shrunk_block: overrun */
    free((void *)block);
}

SCENARIO(after_a_grown_block)
{
    volatile char *block = realloc(letters(9), 11);
    block[10 + faulty] = 1; /* after_a_grown_block: overrun */
    free((void *)block);
}

/* Overruns inside the C library */

static char spare[128];

SCENARIO(memcpy_to)
{
    char *block = malloc(37);
    USE(memcpy(block, spare, 37 + faulty)); /* memcpy_to: overrun */
    free(block);
}

SCENARIO(memcpy_from)
{
    char *block = letters(67);
    USE(memcpy(spare, block, 67 + faulty)); /* memcpy_from: overrun */
    free(block);
}

SCENARIO(memmove_up)
{
    char *block = letters(20);
    USE(memmove(block + 1, block, 19 + faulty)); /* memmove_up: overrun */
    free(block);
}

SCENARIO(memmove_down)
{
    char *block = letters(20);
    USE(memmove(block - faulty, block + 1, 19)); /* memmove_down: overrun */
    free(block);
}

SCENARIO(memset_after)
{
    char *block = malloc(1001);
    USE(memset(block, 0, 1001 + faulty)); /* memset_after: overrun */
    free(block);
}

SCENARIO(memcmp_after)
{
    char *shorter = letters(10), *longer = letters(11);
    USE(memcmp(shorter, longer, 10 + faulty)); /* memcmp_after: overrun */
    free(shorter);
    free(longer);
}

SCENARIO(memchr_after)
{
    char *block = letters(13);
    USE(memchr(block, '\n', 13 + faulty)); /* memchr_after: overrun */
    free(block);
}

SCENARIO(strcpy_no_room_for_nul)
{
    char *name = text_of(6, 1), *copy = malloc(strlen(name) + !faulty);
    USE(strcpy(copy, name)); /* strcpy_no_room_for_nul: overrun */
    free(name);
    free(copy);
}

SCENARIO(strncpy_pads_too_far)
{
    char *field = malloc(12);
    USE(strncpy(field, "id", 12 + faulty)); /* strncpy_pads_too_far: overrun */
    free(field);
}

SCENARIO(strcat_too_long)
{
    char *path = strcpy(malloc(9), "/etc");
    USE(strcat(path, faulty ? "/motd" : "/rpc")); /* strcat_too_long: overrun */
    free(path);
}

SCENARIO(strlen_without_nul)
{
    char *text = text_of(13, !faulty);
    USE(strlen(text)); /* strlen_without_nul: overrun */
    free(text);
}

SCENARIO(strlen_after_strncpy)
{
    char *text = strncpy(malloc(8), faulty ? "12345678" : "1234567", 8);
    USE(strlen(text)); /* strlen_after_strncpy: overrun */
    free(text);
}

SCENARIO(strcmp_without_nul)
{
    char *text = text_of(6, !faulty);
    USE(strcmp(text, "aaaaaaaaaa")); /* strcmp_without_nul: overrun */
    free(text);
}

SCENARIO(strchr_without_nul)
{
    char *text = text_of(21, !faulty);
    USE(strchr(text, '=')); /* strchr_without_nul: overrun */
    free(text);
}

SCENARIO(strdup_without_nul)
{
    char *text = text_of(7, !faulty);
    char *copy = strdup(text); /* strdup_without_nul: overrun */
    USE(copy);
    free(copy);
    free(text);
}

SCENARIO(after_a_strdup)
{
    volatile char *copy = strdup("word");
    copy[4 + faulty] = 0; /* after_a_strdup: overrun */
    free((void *)copy);
}

SCENARIO(sprintf_one_more_digit)
{
    char *text = malloc(7);
    USE(sprintf(text, "id=%d", 999 + faulty)); /* sprintf_one_more_digit: overrun */
    free(text);
}

SCENARIO(snprintf_wrong_size)
{
    char *text = malloc(10);
    USE(snprintf(text, 10 + faulty, "%s %d", "value", 123456)); /* snprintf_wrong_size: overrun */
    free(text);
}

SCENARIO(printf_without_nul)
{
    char *text = text_of(11, !faulty);
    USE(printf("[%s]\n", text)); /* printf_without_nul: overrun */
    free(text);
}

SCENARIO(printf_precision_too_long)
{
    char *text = letters(5);
    USE(printf(faulty ? "[%.6s]\n" : "[%.5s]\n", text)); /* printf_precision_too_long: overrun */
    free(text);
}

SCENARIO(fwrite_after)
{
    char *block = letters(14);
    USE(fwrite(block, 1, 14 + faulty, stdout)); /* fwrite_after: overrun */
    free(block);
}

SCENARIO(write_call_after)
{
    char *block = letters(14);
    USE(write(1, block, 14 + faulty)); /* write_call_after: overrun */
    free(block);
}

/* Uses after free */

/* Frees the block now if `early`. Gives what is left to free later. */
static void *free_if(int early, void *block)
{
    free(early ? block : NULL);
    return early ? NULL : block;
}

SCENARIO(read_freed)
{
    volatile int *block = calloc(4, sizeof *block);
    void *rest = free_if(faulty, (void *)block);
    USE(block[0]); /* read_freed: use-after-free */
    free(rest);
}

SCENARIO(write_last_freed_byte)
{
    volatile char *block = malloc(301);
    void *rest = free_if(faulty, (void *)block);
    block[300] = 1; /* write_last_freed_byte: use-after-free */
    free(rest);
}

SCENARIO(read_large_freed)
{
    volatile char *block = calloc(200000, 1);
    void *rest = free_if(faulty, (void *)block);
    USE(block[100000]); /* read_large_freed: use-after-free */
    free(rest);
}

SCENARIO(write_freed_aligned)
{
    volatile uint64_t *block = memalign(32, 64);
    void *rest = free_if(faulty, (void *)block);
    block[3] = 1; /* write_freed_aligned: use-after-free */
    free(rest);
}

SCENARIO(freed_before_many_others)
{
    volatile char *block = letters(24);
    void *rest = free_if(faulty, (void *)block);
    for (int i = 0; i < 200; i++)
        free(letters(8 + i % 5 * 8));
    struct node *others = list_of(20);
    char *same_size = letters(24);
    USE(block[4]); /* freed_before_many_others: use-after-free */
    free(same_size);
    free_list(others);
    free(rest);
}

SCENARIO(next_of_a_freed_node)
{
    volatile struct node *node = list_of(3);
    while (node) {
        void *rest = free_if(faulty, (void *)node);
        node = node->next; /* next_of_a_freed_node: use-after-free */
        free(rest);
    }
}

SCENARIO(freed_node_left_linked)
{
    struct node *head = list_of(3), *last = head->next->next;
    if (!faulty)
        head->next->next = NULL;
    free(last);
    for (volatile struct node *node = head; node; node = node->next)
        node->value = 0; /* freed_node_left_linked: use-after-free */
    head->next->next = NULL;
    free_list(head);
}

/* Blocks grow by little here, since newlib-nano's realloc reads the new size from the old block. */
SCENARIO(old_pointer_after_realloc)
{
    char *old = letters(16), *neighbour = letters(16), *moved = realloc(old, 72);
    volatile char *cursor = faulty ? old : moved;
    USE(cursor[15]); /* old_pointer_after_realloc: use-after-free */
    free(moved);
    free(neighbour);
}

SCENARIO(memcpy_from_freed)
{
    char *block = letters(40), *rest = free_if(faulty, block);
    USE(memcpy(spare, block, 40)); /* memcpy_from_freed: use-after-free */
    free(rest);
}

SCENARIO(memset_of_freed)
{
    char *secret = letters(32), *rest = free_if(faulty, secret);
    USE(memset(secret, 0, 32)); /* memset_of_freed: use-after-free */
    free(rest);
}

SCENARIO(strlen_of_freed)
{
    char *text = text_of(30, 1), *rest = free_if(faulty, text);
    USE(strlen(text)); /* strlen_of_freed: use-after-free */
    free(rest);
}

SCENARIO(printf_of_freed)
{
    char *name = strdup("a file's name"), *rest = free_if(faulty, name);
    USE(printf("closed %s.\n", name)); /* printf_of_freed: use-after-free */
    free(rest);
}

/* Bad frees */

SCENARIO(double_free)
{
    char *block = letters(10);
    free(block);
    free(faulty ? block : NULL); /* double_free: bad-free */
    USE(0);
}

SCENARIO(double_free_after_reuse)
{
    char *first = letters(24);
    free(first);
    char *second = letters(24);
    free(faulty ? first : second); /* double_free_after_reuse: bad-free */
    USE(0);
}

SCENARIO(free_after_realloc)
{
    char *old = letters(8), *neighbour = letters(8), *moved = realloc(old, 64);
    free(faulty ? old : moved); /* free_after_realloc: bad-free */
    free(neighbour);
}

SCENARIO(realloc_of_freed)
{
    char *block = letters(10);
    free_if(faulty, block);
    block = realloc(block, 20); /* realloc_of_freed: bad-free */
    USE(block);
    free(block);
}

SCENARIO(free_of_interior)
{
    char *block = letters(64);
    free(block + 16 * faulty); /* free_of_interior: bad-free */
    USE(0);
}

SCENARIO(free_of_advanced_cursor)
{
    char *line = strdup(faulty ? " word" : "word");
    while (*line == ' ')
        line++;
    free(line); /* free_of_advanced_cursor: bad-free */
    USE(0);
}

SCENARIO(free_of_stack)
{
    char small[32] = "", *buffer = faulty ? small : malloc(64);
    free(buffer); /* free_of_stack: bad-free */
    USE(small);
}

SCENARIO(free_of_static)
{
    char *buffer = faulty ? spare + 32 : malloc(64);
    free(buffer); /* free_of_static: bad-free */
    USE(0);
}

/* Leaks. The blocks that one scenario loses all come from its marked line. */

SCENARIO(never_freed)
{
    char *block = malloc(40); /* never_freed: leak */
    USE(block);
    free_if(!faulty, block);
}

SCENARIO(lost_calloc)
{
    static void *volatile global;
    global = calloc(3, 5); /* lost_calloc: leak */
    if (faulty)
        global = NULL;
}

SCENARIO(lost_strdup)
{
    static void *volatile global;
    global = strdup("first"); /* lost_strdup: leak */
    free_if(!faulty, global);
    global = strdup("second");
}

SCENARIO(lost_aligned)
{
    static void *volatile global;
    global = memalign(64, 48); /* lost_aligned: leak */
    if (faulty)
        global = NULL;
}

SCENARIO(lost_realloc_result)
{
    static void *volatile global;
    global = realloc(letters(8), 64); /* lost_realloc_result: leak */
    if (faulty)
        global = NULL;
}

SCENARIO(held_by_an_interior_pointer)
{
    static void *volatile global;
    global = (char *)malloc(100) + 99; /* held_by_an_interior_pointer: leak */
    if (faulty)
        global = NULL;
}

SCENARIO(held_by_another_block)
{
    static void *volatile global;
    void *volatile *owner = global = calloc(4, sizeof *owner);
    owner[3] = malloc(12); /* held_by_another_block: leak */
    if (faulty)
        owner[3] = NULL;
}

SCENARIO(held_by_a_freed_block)
{
    static void *volatile global;
    void *volatile *owner = global = calloc(8, sizeof *owner);
    owner[6] = malloc(12); /* held_by_a_freed_block: leak */
    free_if(faulty, global);
}

SCENARIO(lost_list)
{
    static void *volatile global;
    for (int i = 0; i < 5; i++) {
        struct node *node = malloc(sizeof *node); /* lost_list: leak */
        *node = (struct node){global, i};
        global = node;
    }
    if (faulty)
        global = NULL;
}

SCENARIO(lost_cycle)
{
    static void *volatile global;
    struct node *first = NULL;
    for (int i = 0; i < 3; i++) {
        struct node *node = malloc(sizeof *node); /* lost_cycle: leak */
        *node = (struct node){global, i};
        global = node;
        first = first ? first : node;
    }
    first->next = global;
    USE(first);
    if (faulty)
        global = NULL;
}

static __attribute__((noinline)) void allocate_into(void *volatile *slot)
{
    *slot = malloc(56); /* held_by_a_frame_at_exit: leak */
}

/* This ends the program, so it stays last. */
SCENARIO(held_by_a_frame_at_exit)
{
    void *volatile local;
    allocate_into(&local);
    if (faulty)
        local = NULL;
    wipe_the_stack();
    exit(0);
}
