/* No fault: the head needs no tag, since any interrupt makes a store-exclusive fail. */
#include "stack-base.h"

uint32_t read_head(void) { return __builtin_arm_ldrex(&head); }

bool write_head(uint32_t old, uint32_t number)
{
    return (void)old, !__builtin_arm_strex(number, &head);
}
