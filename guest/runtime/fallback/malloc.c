/* Linked only into sources that call the malloc family and define none of it. */
#include "../../heaps/heap-firstfit.c"

/* Tells brklab that this malloc is not the guest's own. */
const char brklab_fallback_malloc;
