/* What LVGL's heap expects of the rest of the library: room for its state, and copying. */
#include <stdint.h>
#include <string.h>

#include "runtime.h"

WEAK uint64_t lv_global[1024];

WEAK void *lv_memcpy(void *to, const void *from, size_t size) { return memcpy(to, from, size); }
WEAK void lv_memset(void *to, uint8_t value, size_t size) { memset(to, value, size); }

NOTHING(lv_log_add)
NOTHING(_lv_log_add)
