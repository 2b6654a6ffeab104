/* newlib's other name for this header. */
#include <unistd.h>
