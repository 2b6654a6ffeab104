/* The same source as armv5's, assembled as Thumb. */
    .thumb
#include "../armv5/start.S"
