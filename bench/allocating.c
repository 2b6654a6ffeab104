/* A program that mostly allocates: random mallocs and frees, and a use of each block's two ends.
   Its argument is the number of calls. */
#include <stdint.h>
#include <stdlib.h>

static volatile uint8_t *slots[64];

int main(int count, char **arguments)
{
    uint32_t state = 1;
    for (long calls = count > 1 ? atol(arguments[1]) : 0; calls; calls--) {
        state ^= state << 13, state ^= state >> 17, state ^= state << 5;
        volatile uint8_t **slot = slots + state % 64;
        size_t size = 4 + (state >> 8) % 256;
        if (*slot) {
            free((void *)*slot);
            *slot = NULL;
        } else if ((*slot = malloc(size))) {
            (*slot)[0] = (*slot)[size - 1] = 1;
        }
    }
    return 0;
}
