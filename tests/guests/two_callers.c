/* A list of equal blocks over a bump pointer, guarded in the way that a macro chooses. */
#include <pthread.h>
#include <stddef.h>

enum { SIZE = 128 };
union block {
    union block *next;
    _Alignas(8) char bytes[SIZE];
};

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static union block blocks[64], *volatile fresh = blocks;

#if defined PER_THREAD
static _Thread_local union block *volatile list;
#else
static union block *volatile list;
#endif

#if defined NO_LOCK
#define LOCK()
#define UNLOCK()
#elif defined SPIN || defined SPIN_IN_TWO_STEPS
static volatile int taken;
#ifdef SPIN
#define LOCK() while (__sync_lock_test_and_set(&taken, 1))
#else
#define LOCK() do { while (taken); taken = 1; } while (0)
#endif
#define UNLOCK() __sync_lock_release(&taken)
#elif defined BASEPRI
#define LOCK() __asm__ volatile("msr basepri, %0" ::"r"(0x50) : "memory")
#define UNLOCK() __asm__ volatile("msr basepri, %0" ::"r"(0) : "memory")
#elif defined PORT || defined PORT_IN_FILE
#ifdef PORT
void port_lock(void), port_unlock(void);
#else
static void port_lock(void) { *(volatile int *)0x40001000 = 1; }
static void port_unlock(void) { *(volatile int *)0x40001000 = 0; }
#endif
#define LOCK() port_lock()
#define UNLOCK() port_unlock()
#else
#define LOCK() pthread_mutex_lock(&first)
#define UNLOCK() pthread_mutex_unlock(&first)
#endif

static void set_up(void) { fresh = blocks + 1; }

void *malloc(size_t size)
{
    if (size > SIZE)
        return NULL;
#if defined ONCE
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_up);
#endif
#if defined TRIES
    if (pthread_mutex_trylock(&first))
        return NULL;
#else
    LOCK();
#endif
#if defined NESTS
    LOCK(), UNLOCK();
#elif defined TWO_ORDERS
    pthread_mutex_lock(&second), pthread_mutex_unlock(&second);
#endif
    union block *block = list;
    if (block)
        list = block->next;
    else if (fresh < blocks + 64)
        block = fresh++;
    UNLOCK();
    return block;
}

void free(void *pointer)
{
    union block *block = pointer;
    if (!block) {
#if defined UNLOCKS_FOR_NULL
        UNLOCK();
#endif
        return;
    }
#if defined TWO_ORDERS || defined OTHER_LOCK
    pthread_mutex_lock(&second);
#endif
#if !defined OTHER_LOCK && !defined BARE_FREE
    LOCK();
#endif
    block->next = list, list = block;
#if !defined OTHER_LOCK && !defined BARE_FREE
    UNLOCK();
#endif
#if defined TWO_ORDERS || defined OTHER_LOCK
    pthread_mutex_unlock(&second);
#endif
}
