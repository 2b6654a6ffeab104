/* Unicorn's hooks for hot paths, built for the host. They only record what they see and then call
   Python, where the rules are. library.py, native.py and heap_filter.py have the same structures.

   Guests are untrusted: a guest's value indexes host memory only in `word_at`, which checks it, and
   in the shadow, which has a byte for every address. */
#include <stdint.h>

typedef uint8_t u8;
typedef uint32_t u32;
typedef uint64_t u64;

enum { REGISTERS = 16, WORDS = 32, DEPTH = 64, RULES = 1 << 14, MUTED = 256 };
enum { PAGE_BITS = 12, READABLE = 1, WRITABLE = 2, EXECUTABLE = 4, LONGEST_ACCESS = 16 };
enum { UC_MEM_READ = 16, UC_MEM_WRITE, UC_MEM_FETCH };

typedef struct {
    u32 start, last;
    u8 *host;
} Span;

/* One machine. Its registers go by Unicorn's numbers, and `registers` lists them by DWARF's. */
typedef struct {
    void *uc;
    int (*read_register)(void *, int, void *);
    int (*write_register)(void *, int, const void *);
    const u8 *permissions;
    const Span *spans;
    u64 tlb_misses;
    u32 span_count, registers[REGISTERS], pc, sp, link, result, arguments[4], argument_count;
    u32 sp_number, code_mask, it_register, it_mask, python_fills, home;
} Cpu;

typedef struct {
    u64 address;
    int permission;
} TlbEntry;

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
    const Cpu *cpu;
    void (*fill_rule)(u32 pc, Rule *);
    void (*on_bad_access)(void);
    const u8 *shadow;
    u32 rules_filled, in_allocator;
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

/* `value` takes one word of a function's arguments to `handle`, and brings back its result. */
typedef struct {
    const Cpu *cpu;
    void (*handle)(void);
    u32 word, value, is_answered;
} StandIn;

/* Each block is its first address in the high half and its last in the low, and they are sorted. */
typedef struct {
    const Cpu *cpu;
    void (*handle)(void);
    const u64 *blocks;
    u64 block_count, concerned, top;
    u32 left, overruns, previous, minds_alignment, doubleword_mask, doubleword_value;
    u32 address, size, is_write, starts_doubleword;
} HeapFilter;

typedef struct {
    u32 start, last, value;
} Device;

/* The list ends with a device that covers every address. */
typedef struct {
    u64 reads;
    u32 last_read;
    Device list[];
} Devices;

u32 get_register(const Cpu *cpu, u32 id)
{
    u64 value = 0;
    cpu->read_register(cpu->uc, id, &value);
    return value;
}

void set_register(const Cpu *cpu, u32 id, u32 value)
{
    cpu->write_register(cpu->uc, id, &(u64){value});
}

/* Where the host has a word of the guest's; or NULL, if the guest lacks this right to it. */
static u8 *word_at(const Cpu *cpu, u32 address, int right)
{
    if (address > UINT32_MAX - 3 || !(cpu->permissions[address >> PAGE_BITS] & right))
        return 0;
    for (const Span *span = cpu->spans; span < cpu->spans + cpu->span_count; span++)
        if (span->start <= address && address + 3 <= span->last)
            return span->host + (address - span->start);
    return 0;
}

static u32 little_endian(const u8 *at) { return at[0] | at[1] << 8 | at[2] << 16 | (u32)at[3] << 24; }

static u32 peek(const Cpu *cpu, u32 address)
{
    const u8 *at = word_at(cpu, address, READABLE);
    return at ? little_endian(at) : 0;
}

static void poke(const Cpu *cpu, u32 address, u32 value)
{
    u8 *at = word_at(cpu, address, WRITABLE);
    for (int i = 0; at && i < 4; i++)
        at[i] = value >> 8 * i;
}

/* Before a data hook, Unicorn stores the state of a Thumb-2 IT block in the CPU. Translated code
   counts on its being zero, and would make later instructions conditional. */
void forget_it_state(const Cpu *cpu)
{
    u32 status = cpu->it_mask ? get_register(cpu, cpu->it_register) : 0;
    if (status & cpu->it_mask)
        set_register(cpu, cpu->it_register, status & ~cpu->it_mask);
}

/* It maps a page that allows the access. Unicorn takes any other to the next hook, in Python. */
_Bool on_tlb_miss(void *uc, u64 address, int kind, TlbEntry *entry, Cpu *cpu)
{
    int needs = kind == UC_MEM_FETCH ? EXECUTABLE : kind == UC_MEM_WRITE ? WRITABLE : READABLE;
    int permission = cpu->permissions[(u32)address >> PAGE_BITS];
    cpu->tlb_misses++;
    if (cpu->python_fills || !(permission & needs))
        return 0;
    if (kind != UC_MEM_FETCH)
        forget_it_state(cpu);
    *entry = (TlbEntry){address, permission};
    return 1;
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

/* The registers as some caller has them, where they are `known` to differ from the CPU's. */
typedef struct {
    u32 known, values[REGISTERS];
} Frame;

static u32 value_in(const Cpu *cpu, const Frame *frame, u32 number)
{
    number %= REGISTERS;
    return frame->known >> number & 1 ? frame->values[number]
                                      : get_register(cpu, cpu->registers[number]);
}

/* Gives the return address. */
static u32 leave(const Cpu *cpu, Frame *frame, const Rule *rule)
{
    u32 address = value_in(cpu, frame, rule->base) + rule->offset;
    for (int n = 0; n < REGISTERS; n++)
        if (rule->saved_mask >> n & 1)
            frame->values[n] = peek(cpu, address + rule->saved[n]);
    frame->known |= rule->saved_mask | 1 << cpu->sp_number;
    frame->values[cpu->sp_number] = address;
    return value_in(cpu, frame, rule->return_register);
}

/* The twin of Unwinder.callers, from the frame that a function returns to. */
static void unwind(State *state, Frame *frame, u32 returns_to)
{
    Seen *seen = &state->seen;
    u32 depth = 0;
    u64 key = 0;
    for (;;) {
        seen->frames[depth++] = returns_to;
        key = (key ^ key >> 29 ^ returns_to) * 0x9E3779B97F4A7C15u;
        const Rule *rule = rule_for(state, (returns_to & state->cpu->code_mask) - 1);
        u32 link = rule->return_register % REGISTERS;
        if (depth == DEPTH || !rule->has_frame || !(rule->saved_mask >> link & 1))
            break;
        returns_to = leave(state->cpu, frame, rule);
    }
    seen->key = key, seen->depth = depth;
}

/* Gives the key of the frames above the instruction at `pc`; or 0, if that has no rule. */
u64 unwind_from(State *state, u32 pc)
{
    Frame frame;
    const Rule *rule = rule_for(state, pc);
    if (!rule->has_frame)
        return 0;
    frame.known = 0;
    unwind(state, &frame, leave(state->cpu, &frame, rule));
    return state->seen.key;
}

/* At a function's first instruction: where it will return to, and with which sp. */
static u32 return_point(const Cpu *cpu, u32 *sp)
{
    *sp = get_register(cpu, cpu->sp) + (cpu->link ? 0 : 4);
    return cpu->link ? get_register(cpu, cpu->link) : peek(cpu, *sp - 4);
}

static u32 argument(const Cpu *cpu, u32 sp, u32 word)
{
    return word < cpu->argument_count ? get_register(cpu, cpu->arguments[word])
                                      : peek(cpu, sp + 4 * (word - cpu->argument_count));
}

static void set_argument(const Cpu *cpu, u32 sp, u32 word, u32 value)
{
    if (word < cpu->argument_count)
        set_register(cpu, cpu->arguments[word], value);
    else
        poke(cpu, sp + 4 * (word - cpu->argument_count), value);
}

/* Set up a C call that returns to `home`. Each of the `words` has 8 bytes, of which 4 count. */
void prepare_call(const Cpu *cpu, const u8 *words, u32 count, u32 stack_top)
{
    u32 in_registers = count < cpu->argument_count ? count : cpu->argument_count;
    u32 sp = (stack_top - 4 * (count - in_registers)) & -16;
    for (u32 i = 0; i < count; i++)
        set_argument(cpu, sp, i, little_endian(words + 8 * i));
    if (cpu->link)
        set_register(cpu, cpu->link, cpu->home);
    else
        poke(cpu, sp -= 4, cpu->home);
    set_register(cpu, cpu->sp, sp);
}

/* From a hook on a function's first instruction, return in its place. */
void return_now(const Cpu *cpu, u32 result)
{
    u32 sp, returns_to = return_point(cpu, &sp);
    set_register(cpu, cpu->result, result);
    set_register(cpu, cpu->sp, sp);
    set_register(cpu, cpu->pc, returns_to);
}

void on_stand_in(void *uc, u64 pc, u32 size, StandIn *stand_in)
{
    u32 sp;
    return_point(stand_in->cpu, &sp);
    stand_in->value = argument(stand_in->cpu, sp, stand_in->word);
    stand_in->is_answered = 0;
    stand_in->handle();
    if (stand_in->is_answered)
        return_now(stand_in->cpu, stand_in->value);
}

static void read_call(const Hook *hook)
{
    Seen *seen = &hook->state->seen;
    seen->returns_to = return_point(hook->state->cpu, &seen->sp);
    for (u32 i = 0; i < hook->words && i < WORDS; i++)
        seen->words[i] = argument(hook->state->cpu, seen->sp, i);
}

/* The function gets its arguments as Python leaves them. */
void on_call(void *uc, u64 pc, u32 size, const Hook *hook)
{
    State *state = hook->state;
    const Cpu *cpu = state->cpu;
    u32 given[WORDS], *words = state->seen.words;
    Frame frame;
    read_call(hook);
    frame.known = 1 << cpu->sp_number, frame.values[cpu->sp_number] = state->seen.sp;
    unwind(state, &frame, state->seen.returns_to);
    for (u32 i = 0; i < hook->words && i < WORDS; i++)
        given[i] = words[i];
    hook->handle();
    for (u32 i = 0; i < hook->words && i < WORDS; i++)
        if (words[i] != given[i])
            set_argument(cpu, state->seen.sp, i, words[i]);
}

void on_routine(void *uc, u64 pc, u32 size, const Hook *hook)
{
    if (hook->state->in_allocator || hook->state->in_routine)
        return;
    read_call(hook);
    hook->handle();
}

void on_routine_return(void *uc, u64 pc, u32 size, const Hook *hook)
{
    State *state = hook->state;
    const Cpu *cpu = state->cpu;
    if ((state->in_routine & cpu->code_mask) == pc && get_register(cpu, cpu->sp) >= state->routine_sp)
        state->in_routine = 0;
}

void on_return(void *uc, u64 pc, u32 size, const Hook *hook)
{
    State *state = hook->state;
    state->seen.sp = get_register(state->cpu, state->cpu->sp);
    state->seen.result = get_register(state->cpu, state->cpu->result);
    hook->handle();
}

void on_access(void *uc, int kind, u64 address, int size, int64_t value, State *state)
{
    forget_it_state(state->cpu);
    if (state->in_allocator || state->in_routine)
        return;
    u8 allowed = 1;
    for (int i = 0; i < size && i < LONGEST_ACCESS; i++)
        allowed &= state->shadow[(u32)(address + i)];
    if (allowed)
        return;
    Seen *seen = &state->seen;
    seen->pc = get_register(state->cpu, state->cpu->pc);
    seen->address = address, seen->size = size, seen->is_write = kind == UC_MEM_WRITE;
    if (state->muted[seen->pc % MUTED] != seen->pc)
        state->on_bad_access();
}

static int touches_bystander(const HeapFilter *filter, u64 start, u64 end)
{
    u64 low = 0, high = filter->block_count;
    while (low < high) {
        u64 middle = (low + high) / 2;
        if ((u32)filter->blocks[middle] < start)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < filter->block_count && filter->blocks[low] >> 32 < end; low++)
        if (filter->blocks[low] != filter->concerned)
            return 1;
    return 0;
}

/* Unicorn makes a doubleword access as two words, of which this must be the first. */
static int starts_doubleword(const HeapFilter *filter, u32 address)
{
    const Cpu *cpu = filter->cpu;
    if (!filter->doubleword_mask || address % 8 != 4 || filter->previous == address - 4)
        return 0;
    u32 instruction = peek(cpu, get_register(cpu, cpu->pc));
    return (instruction & filter->doubleword_mask) == filter->doubleword_value;
}

void on_heap_access(void *uc, int kind, u64 address, int size, int64_t value, HeapFilter *filter)
{
    forget_it_state(filter->cpu);
    if (!filter->left)
        return;
    filter->overruns += !--filter->left;
    filter->address = address, filter->size = size, filter->is_write = kind == UC_MEM_WRITE;
    filter->starts_doubleword = starts_doubleword(filter, address), filter->previous = address;
    u64 end = address + size;
    if (filter->starts_doubleword || (filter->minds_alignment && address % (size < 4 ? size : 4))
        || (filter->is_write && end > filter->top) || touches_bystander(filter, address, end))
        filter->handle();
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
