/* Entry and system calls. Plan 9 takes a call's number in EAX and its arguments from SP+4,
   which is where a C caller leaves them. */
    .cfi_sections .debug_frame
    .text

    .weak _start
    .type _start, %function
_start:
    .cfi_startproc
    .cfi_undefined %eip
    mov %esp, %eax
    and $-16, %esp
    sub $12, %esp
    push %eax
    call brklab_start
    .cfi_endproc
    .size _start, . - _start

    .macro syscall name, number
    .weak \name
    .type \name, %function
\name:
    .cfi_startproc
    mov $\number, %eax
    int $64
    ret
    .cfi_endproc
    .size \name, . - \name
    .endm

#include "syscalls.inc"
