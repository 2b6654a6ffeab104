/* The same source as armv5's. */
#include "../armv5/start.S"
