/* The scheduler calls that a FreeRTOS heap makes. A guest has one task, so they do nothing. */
#ifndef BRKLAB_TASK_H
#define BRKLAB_TASK_H

#include "FreeRTOS.h"

void vTaskSuspendAll(void);
BaseType_t xTaskResumeAll(void);

#define taskENTER_CRITICAL()
#define taskEXIT_CRITICAL()
#define taskDISABLE_INTERRUPTS()

#endif
