/* Sound: the same heap on a static array of 4 KiB. */
#include "heap-array.h"
