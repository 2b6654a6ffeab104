/* A malloc that gives nothing, and puts its size through one operation of each kind. */
#include <stddef.h>
#include <stdint.h>

volatile uint32_t results[32];
volatile struct __attribute__((packed)) {
    uint8_t first;
    uint32_t word;
    int16_t half;
} odd;
static const int8_t table[16] = {3, 3, -1, 0, 9, 9, 9, -128, 127, 1, 2, 2, 0, 0, -7, 5};

static uint32_t chosen(size_t n)
{
    switch (n % 7) {
    case 0: return n + results[1];
    case 1: return n * results[2];
    case 2: return n ^ results[3];
    case 3: return n - results[4];
    case 4: return n | results[5];
    default: return 77;
    }
}

void *malloc(size_t n)
{
    uint32_t other = n * 2654435761u | 1, shift = n & 31, total;
    int32_t with_sign = n;
    results[0] = n / (other >> shift | 1);
    results[1] = n % 1000;
    results[2] = with_sign / -12;
    results[3] = with_sign % (int32_t)(other >> 20 | 2);
    results[4] = with_sign >> shift;
    results[5] = n << shift | n >> (-shift & 31);
    results[6] = (uint64_t)n * other >> 32;
    results[7] = (int64_t)with_sign * (int32_t)other >> 32;
    results[8] = ((uint64_t)n << 20) + ((uint64_t)other << 13) >> 17;
    results[9] = __builtin_clz(n | 1);
    results[10] = __builtin_ctz(n | 1u << 31);
    results[11] = __builtin_popcount(n);
    results[12] = __builtin_bswap32(n);
    results[13] = (int8_t)n + (int16_t)other;
    results[14] = with_sign < (int32_t)other ? n : other;
    results[15] = __builtin_add_overflow(n, other, &total) + total;
    results[16] = __builtin_sub_overflow(with_sign, (int32_t)other, &with_sign);
    results[17] = table[n & 15];
    results[18] = chosen(n);
    results[20 + (n & 7)] = other;
    ((volatile uint8_t *)results)[80 + (other >> 27)] = n;
    results[19] = results[20 + (other >> 29)];
    odd.word = n;
    odd.half = other;
    results[28] = odd.word + odd.half;
    return NULL;
}

void free(void *block) { (void)block; }
