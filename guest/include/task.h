/* The scheduler calls that a FreeRTOS heap makes. brklab models them as locks. */
#ifndef BRKLAB_TASK_H
#define BRKLAB_TASK_H

#include "FreeRTOS.h"

void vTaskSuspendAll(void);
BaseType_t xTaskResumeAll(void);
void vPortEnterCritical(void);
void vPortExitCritical(void);

#define taskENTER_CRITICAL() vPortEnterCritical()
#define taskEXIT_CRITICAL() vPortExitCritical()
#define taskDISABLE_INTERRUPTS()

#endif
