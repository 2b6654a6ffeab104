/* The runtime is an archive of weak functions: only what a guest uses is linked, and a guest's
   own definition always wins. */
#define WEAK __attribute__((weak))

/* It is long enough for brklab to lay a jump over it, as it does over a lock. */
#define NOTHING(name)                                                                              \
    WEAK int name(void)                                                                            \
    {                                                                                              \
        __asm__ volatile("nop; nop; nop; nop");                                                    \
        return 0;                                                                                  \
    }

/* A wrapper that leaves no frame is never blamed for its caller's request. */
#if __ARM_ARCH_ISA_THUMB == 1 && __thumb__
#define TAIL_CALL return /* Thumb-1 has none */
#else
#define TAIL_CALL __attribute__((musttail)) return
#endif
