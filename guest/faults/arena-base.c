/* Sound: the arena that the faulty ones each change in one step. */
#include "arena-base.h"
