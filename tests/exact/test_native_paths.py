"""What the exact engine leaves to C gives the answers that Python alone would."""

import random

import pytest

from brklab._process.process import Process
from brklab._process.stacks import Stacks
from brklab._trace.events import Brk, Damage
from support.replays import only, replay, traced

THREE_WAYS = """
#include <stddef.h>
#include <unistd.h>
#define APART __attribute__((noinline, disable_tail_calls))
APART static void *grow(size_t n) { return sbrk((n + 7) & -8); }
APART static void *for_small(size_t n) { return grow(n + 8); }
APART static void *for_large(size_t n) { return grow(n + 16); }
APART void *malloc(size_t n) { return n < 16 ? for_small(n) : n < 64 ? grow(n) : for_large(n); }
void free(void *block) {}
"""
PEEKING = """
#include <stddef.h>
static _Alignas(8) char pool[4096];
static size_t used;
void *malloc(size_t n)
{
    void *block = pool + used;
    used += 32;
    return block;
}
void free(void *block) { (void)*(volatile char *)(pool + ((char *)block - pool + 40) % used); }
"""


def test_remembered_stacks_tell_callers_apart(write, target, monkeypatch):
    guest, script = write("ways.c", THREE_WAYS), "alloc(8); alloc(32); alloc(99); repeat(2)"

    def stacks():
        return [brk.stack for brk in only(traced(guest, script, target)[1], Brk)]

    def worked_out(self, pc):
        return self._image.call_sites(self.return_addresses(pc))

    remembered = stacks()
    monkeypatch.setattr(Stacks, "_call_sites", worked_out)
    assert remembered == stacks()
    assert [stack[1].function for stack in remembered] == ["for_small", "malloc", "for_large"] * 3


def test_the_filter_follows_the_live_blocks(write, target):
    """Each free reads the next block up, which is a fault just if that is still live."""
    order = random.Random(1).sample(range(40), 39)
    steps = [f"b{n} = alloc(24)" for n in range(40)] + [f"free(b{n})" for n in order]
    _, events = traced(write("peeking.c", PEEKING), "\n".join(steps), target)
    due = [41 + index for index, n in enumerate(order) if (n + 1) % 40 not in order[:index]]
    assert [damage.step for damage in only(events, Damage)] == due
    assert 0 < len(due) < len(order)


def test_an_error_in_the_model_sbrk_ends_the_run(monkeypatch):
    def fail(_process, _size):
        raise ZeroDivisionError

    monkeypatch.setattr(Process, "answer_sbrk", fail)
    with pytest.raises(ZeroDivisionError):
        replay("heap-base", "alloc(8)")
