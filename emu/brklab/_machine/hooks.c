/* Unicorn's hooks for hot paths, built for the host. They only record what they see and then call
   Python, where the rules are. native.py has the same structures.

   Guests are untrusted: a guest's value indexes host memory only in `word_at`, which checks it, and
   in the shadow, which has a byte for every address. */
#include <stdint.h>

typedef uint8_t u8;
typedef uint32_t u32;
typedef uint64_t u64;

enum { REGISTERS = 16, WORDS = 32, DEPTH = 64, RULES = 1 << 14, MUTED = 256 };
enum { PAGE_BITS = 12, READABLE = 1, WRITABLE = 2, UC_MEM_WRITE = 17, LONGEST_ACCESS = 16 };

typedef struct {
    u32 start, last;
    u8 *host;
} Span;

/* How to leave the frame of the instruction at `pc`. Registers go by their DWARF numbers. */
typedef struct {
    u32 pc, is_filled, has_frame, base, offset, return_register, saved_mask, saved[REGISTERS];
} Rule;

/* What the last hook saw. `sp` is as the caller has it, and `key` is a hash of the frames.
   The constants are Python's. */
typedef struct {
    u64 key;
    u32 returns_to, sp, constants[3], words[WORDS], result, depth, frames[DEPTH];
    u32 address, size, is_write, pc;
} Seen;

typedef struct {
    int (*read_register)(void *, int, void *);
    int (*write_register)(void *, int, const void *);
    void (*fill_rule)(u32 pc, Rule *);
    void (*on_bad_access)(void);
    const u8 *permissions, *shadow;
    const Span *spans;
    u32 span_count, registers[REGISTERS], pc, sp, link, result, arguments[4], argument_count;
    u32 sp_number, code_mask, it_register, it_mask, rules_filled, in_allocator;
    u32 in_routine, routine_sp; /* where it returns to, and with which sp */
    u32 muted[MUTED];
    Seen seen;
    Rule rules[RULES];
} State;

typedef struct {
    State *state;
    void (*handle)(void);
    u32 words;
} Hook;

typedef struct {
    u32 start, last, value;
} Device;

/* The list ends with a device that covers every address. */
typedef struct {
    u64 reads;
    u32 last_read;
    Device list[];
} Devices;

static u32 get(State *state, void *uc, u32 id)
{
    u64 value = 0;
    state->read_register(uc, id, &value);
    return value;
}

/* Where the host has a word of the guest's; or NULL, if the guest lacks this right to it. */
static u8 *word_at(const State *state, u32 address, int right)
{
    if (address > UINT32_MAX - 3 || !(state->permissions[address >> PAGE_BITS] & right))
        return 0;
    for (const Span *span = state->spans; span < state->spans + state->span_count; span++)
        if (span->start <= address && address + 3 <= span->last)
            return span->host + (address - span->start);
    return 0;
}

static u32 peek(const State *state, u32 address)
{
    const u8 *at = word_at(state, address, READABLE);
    return at ? at[0] | at[1] << 8 | at[2] << 16 | (u32)at[3] << 24 : 0;
}

static void poke(const State *state, u32 address, u32 value)
{
    u8 *at = word_at(state, address, WRITABLE);
    for (int i = 0; at && i < 4; i++)
        at[i] = value >> 8 * i;
}

static const Rule *rule_for(State *state, u32 pc)
{
    if (state->rules_filled > RULES / 2) {
        for (int i = 0; i < RULES; i++)
            state->rules[i].is_filled = 0;
        state->rules_filled = 0;
    }
    u32 slot = pc * 0x9E3779B1u >> 16;
    Rule *rule;
    while ((rule = &state->rules[slot++ % RULES])->is_filled)
        if (rule->pc == pc)
            return rule;
    rule->pc = pc, rule->is_filled = 1, rule->has_frame = 0, state->rules_filled++;
    state->fill_rule(pc, rule);
    return rule;
}

/* The twin of Unwinder.callers, from a function's first instruction. */
static void unwind(State *state, void *uc)
{
    Seen *seen = &state->seen;
    u32 values[REGISTERS], known = 1 << state->sp_number, returns_to = seen->returns_to, depth = 0;
    u64 key = 0;
    values[state->sp_number] = seen->sp;
    for (;;) {
        seen->frames[depth++] = returns_to;
        key = (key ^ key >> 29 ^ returns_to) * 0x9E3779B97F4A7C15u;
        const Rule *rule = rule_for(state, (returns_to & state->code_mask) - 1);
        u32 base = rule->base % REGISTERS, link = rule->return_register % REGISTERS;
        if (depth == DEPTH || !rule->has_frame || !(rule->saved_mask >> link & 1))
            break;
        u32 frame = known >> base & 1 ? values[base] : get(state, uc, state->registers[base]);
        frame += rule->offset;
        for (int n = 0; n < REGISTERS; n++)
            if (rule->saved_mask >> n & 1)
                values[n] = peek(state, frame + rule->saved[n]);
        known |= rule->saved_mask, values[state->sp_number] = frame, returns_to = values[link];
    }
    seen->key = key, seen->depth = depth;
}

static void read_call(const Hook *hook, void *uc)
{
    State *state = hook->state;
    Seen *seen = &state->seen;
    u32 sp = get(state, uc, state->sp), in_registers = state->argument_count;
    seen->returns_to = state->link ? get(state, uc, state->link) : peek(state, sp);
    seen->sp = sp += state->link ? 0 : 4;
    for (u32 i = 0; i < hook->words && i < WORDS; i++)
        seen->words[i] = i < in_registers ? get(state, uc, state->arguments[i])
                                          : peek(state, sp + 4 * (i - in_registers));
}

/* The function gets its arguments as Python leaves them. */
void on_call(void *uc, u64 pc, u32 size, const Hook *hook)
{
    State *state = hook->state;
    u32 given[WORDS], *words = state->seen.words, in_registers = state->argument_count;
    read_call(hook, uc);
    unwind(state, uc);
    for (u32 i = 0; i < hook->words && i < WORDS; i++)
        given[i] = words[i];
    hook->handle();
    for (u32 i = 0; i < hook->words && i < WORDS; i++)
        if (words[i] != given[i] && i < in_registers)
            state->write_register(uc, state->arguments[i], &(u64){words[i]});
        else if (words[i] != given[i])
            poke(state, state->seen.sp + 4 * (i - in_registers), words[i]);
}

void on_routine(void *uc, u64 pc, u32 size, const Hook *hook)
{
    if (hook->state->in_allocator || hook->state->in_routine)
        return;
    read_call(hook, uc);
    hook->handle();
}

void on_routine_return(void *uc, u64 pc, u32 size, const Hook *hook)
{
    State *state = hook->state;
    if ((state->in_routine & state->code_mask) == pc && get(state, uc, state->sp) >= state->routine_sp)
        state->in_routine = 0;
}

void on_return(void *uc, u64 pc, u32 size, const Hook *hook)
{
    State *state = hook->state;
    state->seen.sp = get(state, uc, state->sp);
    state->seen.result = get(state, uc, state->result);
    hook->handle();
}

void on_access(void *uc, int kind, u64 address, int size, int64_t value, State *state)
{
    if (state->it_mask) { /* see Machine._forget_it_state */
        u64 status = get(state, uc, state->it_register), cleared = status & ~state->it_mask;
        if (cleared != status)
            state->write_register(uc, state->it_register, &cleared);
    }
    if (state->in_allocator || state->in_routine)
        return;
    u8 allowed = 1;
    for (int i = 0; i < size && i < LONGEST_ACCESS; i++)
        allowed &= state->shadow[(u32)(address + i)];
    if (allowed)
        return;
    Seen *seen = &state->seen;
    seen->pc = get(state, uc, state->pc);
    seen->address = address, seen->size = size, seen->is_write = kind == UC_MEM_WRITE;
    if (state->muted[seen->pc % MUTED] != seen->pc)
        state->on_bad_access();
}

void count_instruction(void *uc, u64 pc, u32 size, u32 *count) { ++*count; }

u64 read_device(void *uc, u64 address, unsigned size, Devices *devices)
{
    const Device *device = devices->list;
    devices->reads++, devices->last_read = address;
    while ((u32)address < device->start || (u32)address > device->last)
        device++;
    return device->value;
}

void write_device(void) {}
