/* The kernel that RT-Thread's heaps expect. Each heap is a kernel object, and asserts its class. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "runtime.h"

/* An object's layout differs between versions, so its class is kept here. */
enum { OBJECTS = 16 };
static struct { void *object; uint8_t class; } known[OBJECTS];

static int place_of(void *object)
{
    int place = 0;
    while (place < OBJECTS - 1 && known[place].object && known[place].object != object)
        place++;
    return place;
}

WEAK void rt_object_init(void *object, uint8_t class)
{
    int place = place_of(object);
    known[place].object = object;
    known[place].class = class;
}

WEAK uint8_t rt_object_get_type(void *object) { return known[place_of(object)].class; }
WEAK int rt_object_is_systemobject(void *object) { return known[place_of(object)].object == object; }

WEAK void *rt_memset(void *to, int value, size_t size) { return memset(to, value, size); }
WEAK void *rt_memcpy(void *to, const void *from, size_t size) { return memcpy(to, from, size); }
WEAK void rt_assert_handler(void) { abort(); }

NOTHING(rt_object_detach)
NOTHING(rt_sem_init)
NOTHING(rt_sem_detach)
NOTHING(rt_sem_take)
NOTHING(rt_sem_release)
NOTHING(rt_mutex_take)
NOTHING(rt_mutex_release)
NOTHING(rt_enter_critical)
NOTHING(rt_exit_critical)
NOTHING(rt_hw_interrupt_disable)
NOTHING(rt_hw_interrupt_enable)
NOTHING(rt_interrupt_get_nest)
NOTHING(rt_thread_self)
NOTHING(rt_set_errno)
NOTHING(rt_kprintf)
