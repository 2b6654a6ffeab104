/* What allocators expect of an operating system. Its locks do nothing here: brklab models them. */
#include <reent.h>
#include <stdint.h>

#include "runtime.h"

NOTHING(pthread_mutex_init)
NOTHING(pthread_mutex_destroy)
NOTHING(pthread_mutex_lock)
NOTHING(pthread_mutex_trylock)
NOTHING(pthread_mutex_unlock)
NOTHING(pthread_spin_init)
NOTHING(pthread_spin_lock)
NOTHING(pthread_spin_trylock)
NOTHING(pthread_spin_unlock)
NOTHING(sched_yield)

WEAK void *pthread_self(void) { return (void *)pthread_self; }

WEAK int pthread_once(volatile int *state, void (*function)(void))
{
    enum { NEW, RUNNING, DONE };
    while (*state == RUNNING)
        sched_yield();
    if (*state == NEW)
        *state = RUNNING, function(), *state = DONE;
    return 0;
}

/* newlib */
WEAK struct _reent *_impure_ptr = &(struct _reent){0};
NOTHING(__malloc_lock)
NOTHING(__malloc_unlock)

/* FreeRTOS */
NOTHING(vTaskSuspendAll)
NOTHING(xTaskResumeAll)
NOTHING(vPortEnterCritical)
NOTHING(vPortExitCritical)
NOTHING(vApplicationMallocFailedHook)

/* umm_malloc's own umm_init reads these; brklab gives umm_init_heap a pool in its place. */
WEAK void *UMM_MALLOC_CFG_HEAP_ADDR;
WEAK uint32_t UMM_MALLOC_CFG_HEAP_SIZE;
