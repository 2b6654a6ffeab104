/* The same source as cortex-m's. */
#include "../cortex-m/start.S"
