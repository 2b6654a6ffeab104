/* The layout of every image built from source: text, data and bss as Plan 9 has them, each
   starting on its own page. brklab puts the value of brklab_break_base above this script, and
   guard bytes around a heap's arrays in the bss. */
ENTRY(_start)

PHDRS {
    text PT_LOAD FLAGS(5);
    data PT_LOAD FLAGS(6);
}

SECTIONS {
    . = 0x10000;
    .text : { *(.text .text.*) } :text
    .note.plan9 : { KEEP(*(.note.plan9)) } :text
    .rodata : { *(.rodata .rodata.* .gcc_except_table*) } :text
    .eh_frame : { *(.eh_frame) } :text
    .init_array : {
        __init_array_start = .;
        KEEP(*(SORT_BY_INIT_PRIORITY(.init_array.*) .init_array))
        __init_array_end = .;
    } :text

    . = ALIGN(4096);
    .data : { *(.data .data.* .got .got.*) LONG(0) } :data
    /* The last word keeps `end` off a page boundary, as it nearly always is in a real program. */
    .bss : { *(.bss .bss.* COMMON) . = ALIGN(8) + 8; } :data

    brklab_end = MAX(ABSOLUTE(.), brklab_break_base);
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab* .fini_array* .comment) }
}

/* The names under which libraries and vendors' sbrk functions look for the heap. */
PROVIDE(end = brklab_end);
_end = brklab_end;
PROVIDE(__end__ = brklab_end);
PROVIDE(__end = brklab_end);
PROVIDE(_ebss = brklab_end);
PROVIDE(__bss_end = brklab_end);
PROVIDE(__bss_end__ = brklab_end);
PROVIDE(__heap_start = brklab_end);
PROVIDE(__heap_start__ = brklab_end);
PROVIDE(_heap_start = brklab_end);
PROVIDE(__heap_base__ = brklab_end);
PROVIDE(__HeapBase = brklab_end);
PROVIDE(_sheap = brklab_end);
PROVIDE(_pvHeapStart = brklab_end);

/* An imagined board: 16 MiB of heap, unless brklab asks for more, and then a stack. */
brklab_heap_size = DEFINED(brklab_ram_size) ? MAX(brklab_ram_size, 16M) : 16M;
brklab_heap_end = brklab_end + brklab_heap_size;
PROVIDE(__heap_size = brklab_heap_size);
PROVIDE(_heap_size = brklab_heap_size);
PROVIDE(_Min_Heap_Size = brklab_heap_size);
PROVIDE(__heap_end = brklab_heap_end);
PROVIDE(__heap_end__ = brklab_heap_end);
PROVIDE(_heap_end = brklab_heap_end);
PROVIDE(__heap_limit = brklab_heap_end);
PROVIDE(__HeapLimit = brklab_heap_end);
PROVIDE(_eheap = brklab_heap_end);
PROVIDE(_pvHeapLimit = brklab_heap_end);
PROVIDE(__StackLimit = brklab_heap_end);
PROVIDE(_sstack = brklab_heap_end);

brklab_stack_size = 64K;
brklab_stack_top = brklab_heap_end + brklab_stack_size;
PROVIDE(_Min_Stack_Size = brklab_stack_size);
PROVIDE(__stack_size = brklab_stack_size);
PROVIDE(_estack = brklab_stack_top);
PROVIDE(__stack = brklab_stack_top);
PROVIDE(_stack = brklab_stack_top);
PROVIDE(_stack_top = brklab_stack_top);
PROVIDE(__StackTop = brklab_stack_top);
PROVIDE(_vStackTop = brklab_stack_top);
PROVIDE(__ram_end__ = brklab_stack_top);
