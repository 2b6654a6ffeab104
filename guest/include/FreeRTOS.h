/* Enough of a FreeRTOS port to build a heap file alone. A real FreeRTOS.h, given with -I, is found
   first. FreeRTOSConfig.h and -D override the settings. */
#ifndef BRKLAB_FREERTOS_H
#define BRKLAB_FREERTOS_H

#include <assert.h>
#include <stddef.h>
#include <stdint.h>

#if __has_include("FreeRTOSConfig.h")
#include "FreeRTOSConfig.h"
#endif

#ifndef configTOTAL_HEAP_SIZE
#define configTOTAL_HEAP_SIZE (64 * 1024)
#endif
#ifndef configSUPPORT_DYNAMIC_ALLOCATION
#define configSUPPORT_DYNAMIC_ALLOCATION 1
#endif
#ifndef configASSERT
#define configASSERT(condition) assert(condition)
#endif
#ifndef portBYTE_ALIGNMENT
#define portBYTE_ALIGNMENT 8
#endif

#define portBYTE_ALIGNMENT_MASK (portBYTE_ALIGNMENT - 1)
#define portPOINTER_SIZE_TYPE uintptr_t
#define portMAX_DELAY 0xffffffffu
#define pdFALSE 0
#define pdTRUE 1

#define PRIVILEGED_DATA
#define PRIVILEGED_FUNCTION
#define mtCOVERAGE_TEST_MARKER()
#ifndef traceMALLOC
#define traceMALLOC(block, size)
#endif
#ifndef traceFREE
#define traceFREE(block, size)
#endif

typedef long BaseType_t;
typedef unsigned long UBaseType_t;

typedef struct {
    uint8_t *pucStartAddress;
    size_t xSizeInBytes;
} HeapRegion_t;

typedef struct {
    size_t xAvailableHeapSpaceInBytes;
    size_t xSizeOfLargestFreeBlockInBytes, xSizeOfSmallestFreeBlockInBytes, xNumberOfFreeBlocks;
    size_t xMinimumEverFreeBytesRemaining;
    size_t xNumberOfSuccessfulAllocations, xNumberOfSuccessfulFrees;
} HeapStats_t;

void *pvPortMalloc(size_t size);
void *pvPortCalloc(size_t count, size_t size);
void vPortFree(void *block);
void vApplicationMallocFailedHook(void);

#endif
