/* Between the batch driver's C and Go, which keeps no register and has its arguments and results
   from SP+4. R10 is its goroutine. */
    .syntax unified
    .text

/* uint64_t call_go(function, offset of the results, five arguments, goroutine) */
    .globl call_go
    .type call_go, %function
call_go:
    push {r1, r4-r11, lr}
    add r1, sp, #40
    ldm r1, {r4-r6, r10}
    sub sp, sp, #8 /* room for two results after the last argument */
    push {r1-r6}
    blx r0
    ldr r2, [sp, #32]
    add r2, r2, sp
    ldmib r2, {r0, r1}
    add sp, sp, #36
    pop {r4-r11, pc}

/* stub_brk, as Go calls it. */
    .globl stub_go_brk
    .type stub_go_brk, %function
stub_go_brk:
    ldr r0, [sp, #4]
    push {lr}
    bl stub_brk
    str r0, [sp, #12]
    pop {pc}
