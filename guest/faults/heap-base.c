/* Sound: the first-fit heap that the faulty ones each change in one step. */
#include "heap-base.h"
