/* The calls that a compiler makes for atomics on a CPU that has none, such as ARMv5. They are
   plain loads and stores, between which brklab lets no second caller run. They are no lock
   between the procs of a whole program. */
#include <stdbool.h>
#include <stdint.h>

#include "runtime.h"

/* C may not define the compiler's own names, so each function gets its name from the assembler. */
#define DEFINE(type, name, size, ...)                                                              \
    WEAK type plain##name##size(__VA_ARGS__) __asm__(#name "_" #size);                             \
    WEAK type plain##name##size(__VA_ARGS__)

#define UPDATE(T, name, size, new)                                                                 \
    DEFINE(T, name, size, volatile T *at, T value)                                                 \
    {                                                                                              \
        T old = *at;                                                                               \
        *at = new;                                                                                 \
        return old;                                                                                \
    }

#define FETCH(T, size, operation, operator)                                                        \
    UPDATE(T, __atomic_fetch_##operation, size, old operator value)                                \
    UPDATE(T, __sync_fetch_and_##operation, size, old operator value)

#define ATOMICS(T, size)                                                                           \
    DEFINE(T, __atomic_load, size, volatile T *at) { return *at; }                                 \
    DEFINE(void, __atomic_store, size, volatile T *at, T value) { *at = value; }                   \
    DEFINE(T, __sync_val_compare_and_swap, size, volatile T *at, T expected, T value)              \
    {                                                                                              \
        T old = *at;                                                                               \
        *at = old == expected ? value : old;                                                       \
        return old;                                                                                \
    }                                                                                              \
    DEFINE(bool, __atomic_compare_exchange, size, volatile T *at, T *expected, T value)            \
    {                                                                                              \
        T hoped = *expected;                                                                       \
        *expected = plain__sync_val_compare_and_swap##size(at, hoped, value);                      \
        return *expected == hoped;                                                                 \
    }                                                                                              \
    UPDATE(T, __atomic_exchange, size, value)                                                      \
    UPDATE(T, __sync_lock_test_and_set, size, value)                                               \
    FETCH(T, size, add, +)                                                                         \
    FETCH(T, size, sub, -)                                                                         \
    FETCH(T, size, and, &)                                                                         \
    FETCH(T, size, or, |)                                                                          \
    FETCH(T, size, xor, ^)

ATOMICS(uint8_t, 1)
ATOMICS(uint16_t, 2)
ATOMICS(uint32_t, 4)
ATOMICS(uint64_t, 8)

WEAK void plain_synchronize(void) __asm__("__sync_synchronize");
WEAK void plain_synchronize(void) {}
