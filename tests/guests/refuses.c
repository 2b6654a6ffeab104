/* Safe, because it never gives out anything. */
void *sysAlloc(unsigned n) { return 0; }
void sysFree(void *v, unsigned n) {}
