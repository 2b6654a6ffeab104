/* Entry and system calls. Plan 9 takes a call's number in R0 and its arguments from SP+4, so
   the four that C passes in registers are pushed below those that it passes on the stack. */
    .syntax unified
    .cfi_sections .debug_frame
    .text

    .weak _start
    .type _start, %function
_start:
    .cfi_startproc
    .cfi_undefined lr
    mov r0, sp
    lsrs r1, r0, #3
    lsls r1, r1, #3
    mov sp, r1
    bl brklab_start
    .cfi_endproc
    .size _start, . - _start

    .macro syscall name, number
    .weak \name
    .type \name, %function
\name:
    .cfi_startproc
    push {r0-r3}
    .cfi_adjust_cfa_offset 16
    push {lr}
    .cfi_adjust_cfa_offset 4
    movs r0, #\number
    swi 0
    add sp, sp, #20
    .cfi_adjust_cfa_offset -20
    bx lr
    .cfi_endproc
    .size \name, . - \name
    .endm

#include "syscalls.inc"
