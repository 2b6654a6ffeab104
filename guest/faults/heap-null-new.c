/* C++'s throwing operator new passes on what malloc returns, also when that is NULL. */
#include "heap-base.h"

void *operator_new(size_t size) __asm__("_Znwj");
void *operator_new(size_t size) { return malloc(size); }
