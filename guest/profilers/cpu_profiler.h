/* A small CPU profiler. A tick samples whichever thread receives it, and the result is written as
   profile.proto. Threads and functions are numbered from 1. */
#include <plan9.h>
#include <stdio.h>
#include <string.h>
#include <tick.h>
#include <unistd.h>

enum { PERIOD = 1000, THREADS = 3, FUNCTIONS = 3, STUB_SIZE = 32 };

/* The guest lists its functions, and points this at a variable on its stack: every proc has a
   stack of its own at the same address. */
static const struct function {
    void (*code)(void);
    const char *name;
} functions[FUNCTIONS];
static volatile int *this_thread;

static unsigned samples[THREADS][FUNCTIONS];

#ifdef __i386__
#define UREG_PC(ureg) (ureg)[14]
#define UREG_RETURN(ureg) (*(uintptr_t *)(ureg)[17])
#else
#define UREG_PC(ureg) (ureg)[17]
#define UREG_RETURN(ureg) (ureg)[14]
#endif

/* Without the bit that marks Thumb code. */
#define START(function) ((uintptr_t)(function) & -2)

static void on_tick(void *registers, char *note)
{
    uintptr_t *ureg = registers, pc = UREG_PC(ureg);
    /* A thread that waits is in the system call's stub, so its caller is charged. */
    if (pc - START(plan9_semacquire) < STUB_SIZE)
        pc = UREG_RETURN(ureg);
    int nearest = 0;
    for (int index = 1; index < FUNCTIONS; index++)
        if (pc - START(functions[index].code) < pc - START(functions[nearest].code))
            nearest = index;
    samples[*this_thread - 1][nearest]++;
    plan9_noted(strcmp(note, "sys: tick") != 0);
}

struct message {
    size_t size;
    unsigned char bytes[512];
};

static void put_varint(struct message *to, unsigned value)
{
    for (; value > 127; value >>= 7)
        to->bytes[to->size++] = value | 128;
    to->bytes[to->size++] = value;
}

static void put_number(struct message *to, int field, unsigned value)
{
    put_varint(to, field << 3);
    put_varint(to, value);
}

static void put_bytes(struct message *to, int field, const void *bytes, size_t size)
{
    put_varint(to, field << 3 | 2);
    put_varint(to, size);
    memcpy(to->bytes + to->size, bytes, size);
    to->size += size;
}

/* An inner message with two numbers, which is all that most of them need. */
static struct message pair(int field, unsigned value, int other_field, unsigned other_value)
{
    struct message inner = {0};
    put_number(&inner, field, value);
    put_number(&inner, other_field, other_value);
    return inner;
}

static void put_message(struct message *to, int field, struct message inner)
{
    put_bytes(to, field, inner.bytes, inner.size);
}

/* The fields of a Profile, and the strings that come before the functions' names. */
enum { SAMPLE_TYPE = 1, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING, PERIOD_TYPE = 11, PERIOD_SIZE };
enum { SAMPLES = 1, COUNT, INSTRUCTIONS, TID, FIRST_NAME };
static const char *const strings[FIRST_NAME] = {"", "samples", "count", "instructions", "tid"};

static void put_function(struct message *profile, int number)
{
    const struct function *function = &functions[number - 1];
    struct message location = pair(1, number, 2, 1); /* its id and its mapping's */
    put_number(&location, 3, START(function->code));
    put_message(&location, 4, pair(1, number, 2, 0)); /* the function, at no line */
    put_message(profile, LOCATION, location);
    put_message(profile, FUNCTION, pair(1, number, 2, FIRST_NAME + number - 1));
    put_bytes(profile, STRING, function->name, strlen(function->name));
}

static void put_sample(struct message *profile, int thread, int function, unsigned count)
{
    struct message sample = pair(1, function, 2, count); /* its location and first value */
    put_number(&sample, 2, count * PERIOD);
    put_message(&sample, 3, pair(1, TID, 3, thread));
    put_message(profile, SAMPLE, sample);
    fprintf(stderr, "thread %d in %s: %u samples\n", thread, functions[function - 1].name, count);
}

static void dump_profile(void)
{
    struct message profile = {0}, mapping = pair(1, 1, 3, (uintptr_t)end); /* its id and limit */
    put_message(&profile, SAMPLE_TYPE, pair(1, SAMPLES, 2, COUNT));
    put_message(&profile, SAMPLE_TYPE, pair(1, INSTRUCTIONS, 2, COUNT));
    put_message(&profile, PERIOD_TYPE, pair(1, INSTRUCTIONS, 2, COUNT));
    put_number(&profile, PERIOD_SIZE, PERIOD);
    put_number(&mapping, 7, 1); /* has_functions */
    put_message(&profile, MAPPING, mapping);
    for (int index = 0; index < FIRST_NAME; index++)
        put_bytes(&profile, STRING, strings[index], strlen(strings[index]));
    for (int function = 1; function <= FUNCTIONS; function++) {
        put_function(&profile, function);
        for (int thread = 1; thread <= THREADS; thread++)
            if (samples[thread - 1][function - 1])
                put_sample(&profile, thread, function, samples[thread - 1][function - 1]);
    }
    write(1, profile.bytes, profile.size);
}
