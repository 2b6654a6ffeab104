/* Leaving a section opens interrupts, even inside another section. */
#include "mask-base.h"

void restore(unsigned state) { (void)state; __asm__ volatile(OPEN ::: CHANGES); }
