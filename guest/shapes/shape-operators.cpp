/* A correct heap that is only C++'s operators new and delete, in their usual forms. */
#include <algorithm>
#include <new>

#define ALIGN 8
#include "pool.h"

namespace {

class Heap {
public:
    Heap() { pool_init(&pool_, memory_, sizeof memory_); }

    void *take(size_t size, std::align_val_t alignment = std::align_val_t{ALIGN})
    {
        return pool_allocate(&pool_, std::max<size_t>(size_t(alignment), ALIGN), size + !size);
    }

private:
    pool pool_;
    char memory_[32768];
} heap;

void *or_throw(void *block) { return block ? block : throw std::bad_alloc(); }

} // namespace

void *operator new(size_t size) { return or_throw(heap.take(size)); }

void *operator new[](size_t size) { return or_throw(heap.take(size)); }

void *operator new(size_t size, const std::nothrow_t &) noexcept { return heap.take(size); }

void *operator new(size_t size, std::align_val_t to) { return or_throw(heap.take(size, to)); }

void operator delete(void *block) noexcept { pool_free(static_cast<char *>(block)); }

void operator delete(void *block, size_t size) noexcept
{
    assert(size <= usable(static_cast<char *>(block)));
    operator delete(block);
}

void operator delete(void *block, std::align_val_t alignment) noexcept
{
    assert(reinterpret_cast<uintptr_t>(block) % size_t(alignment) == 0);
    operator delete(block);
}
