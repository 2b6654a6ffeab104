/* The runtime is an archive of weak functions: only what a guest uses is linked, and a guest's
   own definition always wins. */
#define WEAK __attribute__((weak))

/* A wrapper that leaves no frame is never blamed for its caller's request. */
#define TAIL_CALL __attribute__((musttail)) return
