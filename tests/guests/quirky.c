/* A heap that is odd in every way that C allows, and so must give no finding but one: its memalign
   refuses every legal alignment, which is no-progress on an empty heap. */
#include <stdint.h>
#include <string.h>
#include <unistd.h>

struct header { struct header *next; size_t size; };
static struct header *freed;
static _Alignas(8) char tiny[64];
static size_t tiny_used = 1;

static int is_tiny(char *p) { return p >= tiny && p < tiny + sizeof tiny; }

void *malloc(size_t n)
{
    if (n == 0 || n > 1 << 30)
        return NULL;
    if (n == 1 && tiny_used < sizeof tiny) /* outside the break, and less aligned */
        return tiny + tiny_used++;
    n = (n + 15) & -8; /* larger than asked */
    for (struct header **link = &freed, *h; (h = *link); link = &h->next)
        if (h->size >= n)
            return *link = h->next, h + 1;
    sbrk(3); /* may be refused, and stays if the request then fails */
    char *p = sbrk(n + 16);
    if (p == (char *)-1)
        return NULL;
    struct header *h = (void *)(p + -(uintptr_t)p % 8);
    h->size = n;
    return memset(h + 1, 0xAA, n);
}

void free(void *p)
{
    if (!p || is_tiny(p))
        return;
    struct header *h = (struct header *)p - 1;
    memset(p, 0xDD, h->size);
    h->next = freed;
    freed = h;
}

/* It always moves the block, and copies its slack too. */
void *realloc(void *p, size_t n)
{
    size_t had = !p ? 0 : is_tiny(p) ? 1 : ((struct header *)p - 1)->size;
    void *moved = malloc(n);
    if (moved)
        memcpy(moved, p, had < n ? had : n);
    if (moved || n == 0)
        free(p);
    return moved;
}

void *memalign(size_t alignment, size_t n) { return alignment == 24 ? malloc(n) : NULL; }
