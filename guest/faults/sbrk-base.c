/* Sound: the sbrk that the faulty ones each change in one step. */
#include "sbrk-base.h"
