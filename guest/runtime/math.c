/* Heaps use a square root in their figure for fragmentation, and little else of math.h. */
#include "runtime.h"

WEAK float sqrtf(float square)
{
    float root = square > 1 ? square : 1;
    for (int round = 0; round < 160 && square > 0; round++)
        root = (root + square / root) / 2;
    return square > 0 ? root : 0;
}
