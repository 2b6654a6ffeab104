/* The kernel that ThreadX's pools expect: one that has started, and has no thread to wake. */
#include <stdint.h>
#include <stdlib.h>

#include "runtime.h"

WEAK void *_tx_thread_current_ptr, *_tx_thread_execute_ptr;
WEAK void *_tx_byte_pool_created_ptr, *_tx_block_pool_created_ptr;
WEAK uint32_t _tx_byte_pool_created_count, _tx_block_pool_created_count;
WEAK uint32_t _tx_thread_preempt_disable, _tx_thread_system_state;
WEAK uint32_t _tx_timer_thread; /* only its address is used */

NOTHING(_tx_thread_interrupt_control)
NOTHING(_tx_thread_interrupt_disable)
NOTHING(_tx_thread_interrupt_restore)
NOTHING(_tx_thread_system_preempt_check)

/* brklab never asks a call to wait. */
WEAK void _tx_thread_system_suspend(void) { abort(); }
WEAK void _tx_thread_system_resume(void) { abort(); }
WEAK void _tx_byte_pool_cleanup(void) { abort(); }
WEAK void _tx_block_pool_cleanup(void) { abort(); }
