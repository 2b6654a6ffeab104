/* Between the batch driver's C and Go, which keeps no register and has its results on the stack. */
    .text

/* uint64_t call_go(function, offset of the results, five arguments, goroutine)
   Go finds its goroutine in memory here, so that goes unused. */
    .globl call_go
    .type call_go, @function
call_go:
    push %ebx
    push %esi
    push %edi
    push %ebp
    sub $8, %esp /* room for two results after the last argument */
    .rept 5
    push 52(%esp)
    .endr
    call *48(%esp)
    mov 52(%esp), %ecx
    mov (%esp,%ecx), %eax
    mov 4(%esp,%ecx), %edx
    add $28, %esp
    pop %ebp
    pop %edi
    pop %esi
    pop %ebx
    ret

/* stub_brk, as Go calls it. */
    .globl stub_go_brk
    .type stub_go_brk, @function
stub_go_brk:
    push 4(%esp)
    call stub_brk
    pop %ecx
    mov %eax, 8(%esp)
    ret
