/* Added to image.ld for code with thread-local variables. There is one thread, so they are used
   where they lie. The 386's thread pointer is at their end, and ARM's is below them. */
EXTERN(brklab_thread_local)

PHDRS { tls PT_TLS; }

SECTIONS {
    .tdata : { *(.tdata .tdata.* .tbss .tbss.*) } :data :tls
    .thread : ALIGN(ALIGNOF(.tdata)) { KEEP(*(.thread)) } :data
} INSERT AFTER .data;

brklab_below_tls = ADDR(.tdata) - MAX(8, ALIGNOF(.tdata));
