/* Start-up for board.ld. It waits for a clock that no emulator has. */
#include <stdint.h>
#include <string.h>

#define CLOCK_READY (*(volatile uint32_t *)0x40021000)

extern char _estack[], _sidata[], _sdata[], _edata[], _sbss[], _ebss[];
extern void __libc_init_array(void);
extern int main(void);

__attribute__((weak)) void _init(void) {}

void reset(void)
{
    while (!CLOCK_READY)
        ;
    memcpy(_sdata, _sidata, _edata - _sdata);
    memset(_sbss, 0, _ebss - _sbss);
    __libc_init_array();
    main();
    for (;;)
        ;
}

__attribute__((used, section(".vectors"))) static const void *const vectors[] = {_estack, reset};
