/* A correct heap with the calls of FreeRTOS heap_4: a static array, set up on first use. */
#include "FreeRTOS.h"
#include "task.h"

#define ALIGN portBYTE_ALIGNMENT
#include "pool.h"

static char ucHeap[configTOTAL_HEAP_SIZE];
static struct pool pool;

static void lock(void)
{
    vTaskSuspendAll();
    if (!pool.first)
        pool_init(&pool, ucHeap, sizeof ucHeap);
}

static void *unlock_and_return(void *block)
{
    xTaskResumeAll();
    if (!block)
        vApplicationMallocFailedHook();
    return block;
}

void *pvPortMalloc(size_t size)
{
    lock();
    return unlock_and_return(pool_allocate(&pool, ALIGN, size));
}

void *pvPortCalloc(size_t count, size_t size)
{
    lock();
    return unlock_and_return(pool_calloc(&pool, count, size));
}

void vPortFree(void *block)
{
    lock();
    pool_free(block);
    xTaskResumeAll();
}
