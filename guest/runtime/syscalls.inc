/* The Plan 9 calls that guests may make. Each target's start.S defines the `syscall` macro. */
    syscall brk_, 24
    syscall plan9_exits, 8
    syscall plan9_sleep, 17
    syscall plan9_rfork, 19
    syscall plan9_notify, 28
    syscall plan9_noted, 29
    syscall plan9_semacquire, 37
    syscall plan9_semrelease, 38
    syscall plan9_errstr, 41
    syscall plan9_pread, 50
    syscall plan9_pwrite, 51
    syscall plan9_tick, 200
    syscall plan9_masktick, 201

/* Marks the file as a Plan 9 program, and survives strip. */
    .section .note.plan9, "a", %note
    .balign 4
    .long 7, 0, 1
    .asciz "Plan 9"
    .balign 4
