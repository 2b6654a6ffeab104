/* The head has no tag, so a swap cannot tell that its block left the stack and came back. */
#include "stack-base.h"

bool write_head(uint32_t old, uint32_t number) { return swap(&head, old, number); }
