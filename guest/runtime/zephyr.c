/* What the assertions in Zephyr's heap call. */
#include <stdlib.h>

#include "runtime.h"

WEAK void assert_post_action(void) { abort(); }

NOTHING(assert_print)
NOTHING(printk)
