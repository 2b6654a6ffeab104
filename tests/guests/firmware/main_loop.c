/* Firmware that never ends. It loses one block in ten, and keeps the last eight of another kind. */
#include <stdint.h>
#include <stdlib.h>

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define STATUS REGISTER(0x40021000)
#define OUTPUT REGISTER(0x48000014)
#define CYCLES REGISTER(0xE0001004)

volatile unsigned ticks;
void *volatile last, *volatile recent[8];

__attribute__((used)) void SysTick_Handler(void) { ticks++; }

__attribute__((used)) void USART1_IRQHandler(void) { ticks += 2; }

__attribute__((used, noinline)) void DMA1_IRQHandler(void) { ticks = 0; }

int main(void)
{
    while (!(STATUS & 2)) /* waits */
        ;
    DMA1_IRQHandler();
#ifdef READS_BACK
    OUTPUT = 5;
    return OUTPUT != 7 || CYCLES != 9 || *(volatile uint8_t *)0x40021001 != 2;
#endif
    for (unsigned round = 0;; round++) {
        last = malloc(40); /* loses */
        if (round % 10)
            free(last);
        free(recent[round % 8]);
        recent[round % 8] = malloc(24);
        OUTPUT ^= 1;
#ifdef SLEEPS
        __asm__ volatile("wfi; wfe");
#endif
#ifdef STICKS
        while (round == 50 && !ticks) /* sticks */
            ;
#endif
    }
}
