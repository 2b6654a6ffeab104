/* The port and the counters that lwIP's heap expects. */
#include <stdint.h>

#include "runtime.h"

WEAK uint32_t lwip_stats[256];

NOTHING(sys_mutex_new)
NOTHING(sys_mutex_lock)
NOTHING(sys_mutex_unlock)
NOTHING(sys_arch_protect)
NOTHING(sys_arch_unprotect)
