/* A correct heap with the calls of FreeRTOS heap_5, which is given a table of regions. */
#include "FreeRTOS.h"
#include "task.h"

#define ALIGN portBYTE_ALIGNMENT
#include "pool.h"

enum { REGIONS = 8 };
static struct pool pools[REGIONS];
static size_t count;

void vPortDefineHeapRegions(const HeapRegion_t *region)
{
    for (; region->xSizeInBytes && count < REGIONS; region++)
        count += pool_init(&pools[count], (char *)region->pucStartAddress, region->xSizeInBytes);
}

void *pvPortMalloc(size_t size)
{
    void *block = NULL;
    vTaskSuspendAll();
    for (size_t i = 0; i < count && !block; i++)
        block = pool_allocate(&pools[i], ALIGN, size);
    xTaskResumeAll();
    return block;
}

void vPortFree(void *block)
{
    vTaskSuspendAll();
    pool_free(block);
    xTaskResumeAll();
}
