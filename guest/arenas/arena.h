/* What the bundled arenas share: the interface of Go's Plan 9 runtime, and page rounding.

   `bloc` is the arena's cursor: memory below it has been handed out. The kernel's break is a
   separate thing, which only brk_ moves. `stat` counts bytes for the caller's statistics. */
#include <plan9.h>
#include <stddef.h>
#include <stdint.h>

enum { PAGE = 4096 };

extern uintptr_t bloc;

void initBloc(void);
void *sysAlloc(uintptr_t n, uint64_t *stat);
void *sysReserve(void *hint, uintptr_t n, uint8_t *reserved);
void sysFree(void *v, uintptr_t n, uint64_t *stat);

/* Wraps to 0 for the last 4095 sizes below 2^32. */
static inline uintptr_t round_to_page(uintptr_t n) { return (n + PAGE - 1) & -PAGE; }
