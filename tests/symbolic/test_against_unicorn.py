"""Seeded calls go through the prover's interpreter and through Unicorn, and must end alike.

Each call is interpreted twice: with known numbers and nothing skipped, and as a proof has it,
with open numbers and trusted library routines.
"""

import random
from itertools import product
from typing import NamedTuple

import pytest

from brklab._api.options import request_for
from brklab._exact.fills import Fills
from brklab._exact.observer import Observer
from brklab._exact.runner import Runner
from brklab._image.bundled import bundled_guests
from brklab._image.target import all_targets
from brklab._search.generate.legal import Legaliser
from brklab._symbolic.calls import Follower
from brklab._symbolic.effort import OUT_OF_BUDGET, Effort
from brklab._symbolic.lifter import Lifter
from brklab._symbolic.path import Broken, Path, Unfinished
from brklab._symbolic.snapshot import Snapshot
from brklab._symbolic.terms import new_input
from brklab._trace.case import Case, Conditions
from brklab._trace.forms import FORMS, is_new, operation_of
from brklab._trace.steps import Step
from brklab._words import PAGE, WORD_MAX, Ranges
from support.paths import GUESTS
from support.toolchains import CORES, arm_elf, glibc_elf

LIMIT = 1 << 20


class Ending(NamedTuple):
    """`stores` are in order: the address and length of each, and its bytes or their source."""

    registers: dict
    stores: list
    top: int
    result: int


def interpret(session, lifter, bound, old, *, is_open):
    snapshot = Snapshot(session.caller, session.judge.heap, frozenset(), old)
    follower, values, table = Follower(snapshot, lifter, Effort(8000)), dict(bound.values), {}
    roles = [role for role in ("size", "count", "alignment") if is_open and role in values]
    path = Path(tuple(values[role] & WORD_MAX for role in roles), snapshot.read)
    values = {role: value & WORD_MAX for role, value in values.items()}
    values |= {role: new_input(table, index, WORD_MAX) for index, role in enumerate(roles)}
    if not is_open:
        follower.routines.clear()
    cpu = follower.new_cpu(path, int(session.process.segment.refuse_next))
    result = path.value(follower.call(cpu, bound.function, values))
    stores = []
    for store in cpu.memory.contents.stores:
        address, size, value = map(path.value, (store.address, store.size, store.value))
        if store.kind != "copy":
            value = (
                bytes([value]) * size if store.kind == "fill" else value.to_bytes(size, "little")
            )
        stores.append((address, size, value))
    registers = {name: path.value(cpu.register(name)) for name in general_registers(session)}
    return Ending(registers, stores, path.value(cpu.memory.segment.top), result)


def general_registers(session):
    registers = session.guest.image.target.registers
    return [name for name in registers.dwarf if name != registers.pc]


class Comparison(Observer):
    """It looks at the machine as soon as a call has returned."""

    def begin(self, process, heap):
        self.process, self.endings, self.compared = process, [], 0

    def pages(self, *, of_stack):
        top = self.session.caller.stack_top
        spans = [(top - 2 * PAGE, top)] if of_stack else self.process.writable_spans()
        return [page for span in Ranges.of_pages(spans) for page in range(*span, PAGE)]

    def before_call(self, attempt):
        pages = *self.pages(of_stack=True), *self.pages(of_stack=False)
        self.before = {page: self.process.memory.read(page, PAGE) for page in pages}

    def after_call(self, attempt):
        process, fault = self.process, self.session.caller.traps.fault
        for is_open, ending in enumerate(self.endings):
            if isinstance(ending, Broken):
                assert attempt.call.result is None or ending.check == "sbrk-contract"
            elif not (fault and fault.message == "misaligned access"):  # a replay finds those
                assert (ending.result, ending.top) == (attempt.call.result, process.segment.top)
                # A routine that was skipped leaves other scraps in registers and below the stack.
                if attempt.call.size >= 0:  # an sbrk that shrinks is called once more
                    self.compare(ending, scraps=self.keeps_scraps and not is_open)
            self.compared += 1

    def compare(self, ending, *, scraps):
        machine, expected = self.process.machine, self.after(ending.stores)
        if scraps:
            assert ending.registers == {name: machine.register(name) for name in ending.registers}
        for page in self.pages(of_stack=False) + self.pages(of_stack=True) * scraps:
            assert expected.get(page, bytes(PAGE)) == machine.memory.read(page, PAGE), hex(page)

    def after(self, stores):
        pages = {page: bytearray(content) for page, content in self.before.items()}

        def pieces(address, size):
            for page in range(address - address % PAGE, address + size, PAGE):
                low, high = max(address - page, 0), min(address + size - page, PAGE)
                yield pages.setdefault(page, bytearray(PAGE)), low, high

        for address, size, value in stores:
            if isinstance(value, int):
                value = b"".join(page[low:high] for page, low, high in pieces(value, size))
            for page, low, high in pieces(address, size):
                page[low:high], value = value[: high - low], value[high - low :]
        return pages


def random_step(chance, allocator, live, name, sizes):
    calls = [(op, "") for op in allocator.functions]
    calls += [(FORMS[form].op, form) for form in allocator.forms if FORMS[form].op != "free"]
    op, form = chance.choice(calls + [("alloc", "")] * 2 * ("alloc" in allocator.functions))
    operation, size = operation_of(op, form), chance.choice(sizes)
    if op == "sbrk":
        return Step(op, chance.choice([0, 8, 100, -8, PAGE, 1 << 30]))
    takeable = [block for block, maker in live.items() if op == "free" or not is_new(maker)]
    block = chance.choice(takeable) if operation.takes_block and takeable else ""
    if operation.takes_block and not block:
        return Step("refuse_brk")
    extra = chance.choice([1, 3]) if "count" in operation.operands else 0
    if "alignment" in operation.operands:
        extra = chance.choice([2 * PAGE] if operation.in_pages else [16, 64])
    size = max(size & -PAGE, PAGE) if operation.in_pages else size * ("size" in operation.operands)
    step = Step(op, size, name * operation.names_block, block, extra, form=form)
    return Legaliser(allocator).step(step)


def calls_compared(guest, target=None, calls=14, sizes=None, **options):
    [loaded] = request_for(guest, {"targets": [target] if target else [], **options}).load()
    chance, lifter = random.Random(f"{loaded.allocator.preset} {target}"), Lifter(loaded.image)
    sizes = sizes or [0, 1, 8, 24, 24, 57, 100, 300, 1000, 5000, 1 << 31, WORD_MAX - 4096]
    comparison, live = Comparison(), {}
    session = Runner(loaded).begin(Case((), Conditions(limit=LIMIT)), [Fills(), comparison])
    # Ghidra leaves some bits out of the status register, and so out of any copy of it.
    saves_status = "mask-" in str(guest) and not target.startswith("cortex-m")
    comparison.session, comparison.keeps_scraps = session, not saves_status
    for index in range(calls):
        step = random_step(chance, loaded.allocator, live, f"n{index}", sizes)
        comparison.endings, old = [], session.block_named(step.block)
        if step.op != "refuse_brk" and (bound := session.bind(step)):
            for is_open in False, True:
                try:
                    ending = interpret(session, lifter, bound, old, is_open=is_open)
                except Broken as broken:
                    ending = broken
                except Unfinished as reason:
                    assert is_open or str(reason) == OUT_OF_BUDGET
                    break
                comparison.endings.append(ending)
        result = session.make(step)
        if not session.alive or session.judge.tainted:
            break
        live.pop(step.block, None)
        live |= {step.name: step.form} if step.name and result else {}
    return comparison.compared


def guests_and_targets():
    """The tick profilers have no allocator, and only two targets have exclusive stores."""
    for guest, target in product(bundled_guests(), all_targets()):
        builds = guest != "stack-exclusive" or target in ("armv7", "cortex-m")
        if builds and not guest.startswith("profiler-tick"):
            yield guest, target


@pytest.mark.sampled(12)
@pytest.mark.parametrize(("guest", "target"), list(guests_and_targets()))
def test_a_bundled_guest(guest, target):
    assert calls_compared(guest, target)


@pytest.mark.slow
@pytest.mark.parametrize("target", list(all_targets()))
def test_each_kind_of_arithmetic(target):
    chance = random.Random(0)
    sizes = [0, 1 << 31, WORD_MAX, *(chance.getrandbits(bits) for bits in range(1, 33))]
    assert calls_compared(GUESTS / "arithmetic.c", target, 40, sizes) > 40


@pytest.mark.slow
@pytest.mark.parametrize("core", list(CORES))
@pytest.mark.parametrize("library", ["newlib", "newlib-nano", "picolibc"])
def test_a_c_library(library, core):
    sizes = [1, 8, 24, 57, 100, 300, 1000, 5000, 1 << 30]
    assert calls_compared(arm_elf(library, core), calls=60, sizes=sizes) > 60


@pytest.mark.slow
def test_glibc_and_its_mappings():
    sizes = [1, 24, 100, 1000, 5000, 140_000, 200_000, 1 << 30]
    assert calls_compared(glibc_elf(), calls=80, sizes=sizes) > 80


@pytest.mark.slow
def test_gos_arena(any_go):
    sizes = [1, PAGE, 2 * PAGE, 3 * PAGE + 1, 1 << 30]
    assert calls_compared(any_go.build("system"), calls=40, sizes=sizes) > 40
