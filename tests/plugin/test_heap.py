import random

import pytest

from brklab import BrklabError, Heap


def heap_of(guest, target="386", **options):
    return Heap(guest, {"targets": [target], **options})


@pytest.fixture
def heap():
    return heap_of("heap-base")


@pytest.mark.parametrize("guest", ["heap-base", "heap-firstfit"])
def test_blocks_hold_what_a_model_holds(guest, target):
    heap, choose, model = heap_of(guest, target), random.Random(1), {}
    for _ in range(150):
        action = choose.choice(["alloc", "calloc", "memalign", "realloc", "write", "write", "free"])
        size = choose.choice([1, 24, 100, 4096, 9000, 70_000])
        if action == "calloc":
            model[heap.calloc(1, size)] = bytearray(size)
        elif action in ("alloc", "memalign") or not model:
            block = heap.alloc(size) if action == "alloc" else heap.memalign(64, size)
            model[block] = bytearray(heap.read(block, size))
        elif action == "write":
            block = choose.choice(list(model))
            offset = choose.randrange(len(model[block]))
            data = choose.randbytes(min(size, len(model[block]) - offset))
            heap.write(block + offset, data)
            model[block][offset : offset + len(data)] = data
        elif action == "realloc":
            old = choose.choice(list(model))
            heap.write(old, model[old][:1])
            kept, block = model.pop(old)[:size], heap.realloc(old, size)
            model[block] = kept + heap.read(block + len(kept), size - len(kept))
        else:
            heap.free(block := choose.choice(list(model)))
            del model[block]
        assert all(heap.read(block, len(data)) == data for block, data in model.items())


def test_an_arena_s_blocks_read_as_zero_and_its_break_moves():
    heap = heap_of("arena-freelist")
    before, block = heap.brk, heap.alloc(1 << 20)
    assert heap.read(block, 1 << 20) == bytes(1 << 20)
    assert heap.brk >= before + (1 << 20)


def test_a_refused_brk_fails_one_call_and_leaves_the_old_block(heap):
    block = heap.alloc(8)
    heap.write(block, b"contents")
    heap.refuse_brk()
    assert heap.realloc(block, 1 << 20) == 0
    assert heap.read(block, 8) == b"contents"
    assert heap.read(heap.realloc(block, 1 << 20), 8) == b"contents"
    heap.free(0)


def test_written_bytes_that_realloc_loses_are_a_finding():
    heap = heap_of("heap-short-copy")
    heap.write(block := heap.alloc(1), b"x")
    with pytest.raises(AssertionError, match=r"error\[corruption\]"):
        heap.realloc(block, 9)


def test_written_bytes_that_a_later_call_changes_are_a_finding(heap):
    heap.write(block := heap.alloc(8), b"contents")
    heap._session.process.memory.write(block + 7, b"!")
    with pytest.raises(AssertionError, match=r"error\[corruption\]"):
        heap.alloc(8)


def test_an_untouched_zeroed_block_still_shows_dirty_reuse():
    heap = heap_of("arena-rounded")
    heap.free(heap.alloc(4096))
    with pytest.raises(AssertionError, match=r"error\[not-zeroed\]"):
        heap.alloc(4096)
    assert heap.alloc(4096)


@pytest.mark.parametrize(("skip", "message"), [((), "error.abort"), ("abort", "was left out")])
def test_a_death_fails_and_ends_the_heap(skip, message):
    heap = heap_of("arena-brk-assert", brk_limit=65536, skip=skip)
    with pytest.raises(AssertionError, match=message):
        heap.alloc(65537)
    with pytest.raises(BrklabError, match="has died"):
        heap.alloc(1)


def test_a_baseline_excuses_a_finding(tmp_path):
    baseline = tmp_path / "known.json"
    baseline.write_text('{"known": [{"check": "not-zeroed", "function": "sysAlloc"}]}')
    heap = heap_of("arena-rounded", baseline=baseline)
    heap.free(block := heap.alloc(4096))
    assert heap.alloc(4096) == block


def test_the_test_s_own_mistakes_never_reach_the_allocator(heap):
    block, freed = heap.alloc(8), heap.alloc(8)
    heap.free(freed)
    for mistake, message in [
        (lambda: heap.free(freed), "no live block"),
        (lambda: heap.realloc(block + 1, 8), "no live block"),
        (lambda: heap.write(block + 1, bytes(8)), "no one live block"),
        (lambda: heap.read(freed, 1), "no one live block"),
        (lambda: heap.read(block, -1), "32-bit"),
        (lambda: heap.alloc(1 << 32), "32-bit"),
    ]:
        with pytest.raises(BrklabError, match=message):
            mistake()
    assert heap.alloc(8) == freed
