/* What a guest can ask of the kernel. Failure is -1. */
#ifndef BRKLAB_PLAN9_H
#define BRKLAB_PLAN9_H

#include <stdint.h>

extern char end[]; /* the first address above the bss, where the heap starts */

int brk_(void *address);

_Noreturn void plan9_exits(const char *status);
int plan9_sleep(int milliseconds);
int plan9_rfork(int flags);
int plan9_notify(void (*handler)(void *registers, char *note));
int plan9_noted(int how);
int plan9_semacquire(volatile int32_t *count, int block);
int plan9_semrelease(volatile int32_t *count, int32_t add);
int plan9_errstr(char *buffer, unsigned size);

/* The offset is two words because ARM's C convention would pad a 64-bit one. -1, -1 means the
   file's own position. */
int plan9_pread(int fd, void *buffer, int size, int32_t offset_low, int32_t offset_high);
int plan9_pwrite(int fd, const void *buffer, int size, int32_t offset_low, int32_t offset_high);

#endif
