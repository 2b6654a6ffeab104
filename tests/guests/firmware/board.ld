/* A small board, laid out as vendors' scripts are: code in flash, and .data stored there but run
   in RAM. The heap and the stack share what .bss leaves of the RAM, outside every segment. */
ENTRY(reset)

MEMORY {
    FLASH (rx) : ORIGIN = 0x08000000, LENGTH = 512K
    RAM (rwx)  : ORIGIN = 0x20000000, LENGTH = 1M
}

_estack = ORIGIN(RAM) + LENGTH(RAM);
_Min_Heap_Size = 0x200;
_Min_Stack_Size = 0x1000;

SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text .text.* .rodata .rodata.*) KEEP(*(.init .fini)) } > FLASH
    .ARM.exidx : { *(.ARM.exidx*) } > FLASH
    .init_array : {
        __preinit_array_start = .;
        KEEP(*(.preinit_array))
        __preinit_array_end = .;
        __init_array_start = .;
        KEEP(*(SORT(.init_array.*) .init_array))
        __init_array_end = .;
    } > FLASH

    _sidata = LOADADDR(.data);
    .data : { _sdata = .; *(.data .data.*) . = ALIGN(4); _edata = .; } > RAM AT > FLASH
    .bss : { _sbss = .; *(.bss .bss.* COMMON) . = ALIGN(4); _ebss = .; } > RAM

    /* This only makes the link fail when too little RAM is left. */
    .reserve (NOLOAD) : {
        . = ALIGN(8);
        PROVIDE(end = .);
        _end = .;
        . += _Min_Heap_Size + _Min_Stack_Size;
    } > RAM
}
