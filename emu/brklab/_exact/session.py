"""The exact engine: steps made one at a time, with real traps, and judged as they end."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from brklab._allocator.call import Function
from brklab._allocator.model import GoArena
from brklab._allocator.source import OwnSbrk
from brklab._checks.heap import HeapState
from brklab._checks.judge import Judge
from brklab._checks.traits import Traits
from brklab._errors import BrklabError
from brklab._exact.accesses import AccessWatch
from brklab._exact.binding import Binder, Bound
from brklab._exact.counts import CountWatch
from brklab._exact.errno import ErrnoWatch
from brklab._exact.observer import Attempt, CallerRole, Observer, Observers
from brklab._exact.strays import StrayWatch
from brklab._loader.guest import Guest
from brklab._process.caller import Caller
from brklab._process.cursor import CursorWatch
from brklab._process.go_arena import arena_state
from brklab._process.interleaving import Interleaver
from brklab._process.points import Point
from brklab._process.probe import CallerProbe
from brklab._process.process import Process
from brklab._process.survey import traits_of
from brklab._trace.blocks import Block, keeps_its_block
from brklab._trace.case import Conditions
from brklab._trace.events import (
    Call,
    Damage,
    Emit,
    Fault,
    Grant,
    Interruption,
    Refusal,
    Split,
    Steal,
)
from brklab._trace.forms import is_new
from brklab._trace.interruptions import place_of
from brklab._trace.ops import ALLOCATING, CALLS
from brklab._trace.steps import Step
from brklab._words import page_up

_CALLS = frozenset(CALLS)
_BASE_BUDGET = 3_000_000
_PER_BYTE, _PER_CALL, _PER_PAIR = 8, 200, 16
_CLEARED_LIMIT, _PAIRED_LIMIT = 32 << 20, 4096
_PROBE_LIMIT = 12_000
# Statistics may walk the whole heap, so a long run asks for them only now and then.
_FIGURES_AT_FIRST, _FIGURES_EVERY, _FIGURES_WHEN_EMPTY = 16, 13, 4000
_FOR_ONE_CALLER = frozenset({"over-read", "last-block-free", "errno"})
"""A lock-free heap may read a block that it then loses to the other caller, who also moves the
cursor and may share errno."""


class Meanwhile(NamedTuple):
    """A call is to be stopped at `point`, while `make_steps` makes those of a second caller."""

    point: Point
    make_steps: Callable[[], None]


class _Handle(Struct, gc=False):
    """What a name stands for. Through realloc, several names may share one."""

    block: Block | None = None


class _CursorObserver(Observer):
    def __init__(self, process: Process) -> None:
        self._watch = CursorWatch(process)

    def begin(self, process: Process, heap: HeapState) -> None:
        self._watch.reset()

    def after_call(self, attempt: Attempt) -> None:
        self._watch.catch_up()


class _ArenaObserver(Observer):
    def __init__(self, process: Process, arena: GoArena) -> None:
        self._process, self._arena = process, arena

    def after_call(self, attempt: Attempt) -> None:
        if attempt.role != "second":
            self._process.emit(arena_state(self._process, self._arena, attempt.call.step))


class Session:
    """A machine on which steps become calls. `begin` starts from the image as loaded, so one
    session can judge many cases.

    `watch` adds the memory hooks. `alive` is false once the guest has crashed. `probed` says how
    many calls `conclude` made, and whether one died. While a call `is_interrupted`, steps are
    the second caller's. `before_probes` is called ahead of those of `conclude`.
    """

    def __init__(self, guest: Guest, reach: int | None, *, watch: bool) -> None:
        self.guest = guest
        self.caller = Caller(guest, reach)
        self.process = process = self.caller.process
        self._watch = AccessWatch(process) if watch else None
        arena = guest.allocator.go and _ArenaObserver(process, guest.allocator.go)
        self._strays, self._largest_area = StrayWatch(process), guest.source.largest_area
        self.before_probes: Callable[[], None] = lambda: None
        self._known_traits: dict[Conditions, Traits] = {}
        counts = guest.bound and CountWatch(process)
        cursor = guest.allocator.cursor and _CursorObserver(process)
        always = counts, self._watch, cursor, arena
        self._always = [each for each in always if each]
        self._binder = Binder(guest)

    def begin(
        self,
        conditions: Conditions,
        counted: frozenset[str],
        observers: Sequence[Observer],
        sink: Emit | None,
    ) -> None:
        process = self.process
        process.listeners.clear()
        process.judges_stack, self.probed = "stack-reserve" in counted, (0, False)
        if "stray-write" in counted:
            self._strays.prepare(conditions)
        start_up = self.caller.start(conditions)
        self.caller.locks.judged = "lock-balance" in counted
        self.judge = Judge(process.header(driven=True), self._traits(conditions), counted, sink)
        process.listeners.append(self.judge.observe)
        process.grant_areas()
        for event in start_up:
            if isinstance(event, Grant | Fault | Damage):
                process.emit(event)
        self.alive = not any(isinstance(event, Fault) for event in start_up)
        self._handles: dict[str, _Handle] = {}
        self._binder.objections.clear()
        self._calls_begun, self.is_interrupted = 0, False
        errno = [ErrnoWatch(self.caller)] if "errno" in counted and self.alive else []
        observers = [*self._always, *errno, *observers]
        self._observers = Observers(observers)
        for observer in observers:
            observer.begin(process, self.judge.heap)

    def _traits(self, conditions: Conditions) -> Traits:
        """Kept, with all that they have found out."""
        if conditions not in self._known_traits:
            self._known_traits[conditions] = traits_of(self.guest, self.process)
        return self._known_traits[conditions]

    @cached_property
    def interleaver(self) -> Interleaver:
        return Interleaver(self.caller)

    @property
    def gave_up(self) -> bool:
        """Whether the guest is no longer alive only because C++ lets a failing call end so."""
        return not self.alive and self.caller.gave_up

    @property
    def accesses(self) -> int:
        """How many loads and stores the memory hooks have seen since `begin`."""
        return self._watch.accesses if self._watch else 0

    def notes(self) -> tuple[str, ...]:
        """What this session could not do."""
        unwatched = self._watch and self._watch.switched_off
        note = "so many calls cleared or copied memory that later ones ran without memory hooks"
        return (*self.caller.notes, *self._binder.objections, *([note] if unwatched else []))

    def block_named(self, name: str) -> Block | None:
        return self._handles.get(name, _Handle()).block

    def bind(self, step: Step, old: Block | None = None) -> Bound | None:
        """The call that a step would make now: on `old`, or else on the block that it names."""
        return self._binder.bind(step, old or self.block_named(step.block), self.judge.heap.cursor)

    def make(self, step: Step, meanwhile: Meanwhile | None = None) -> int | None:
        """What the call returned; None if there was no call, or if it did not return."""
        if step.op not in _CALLS:
            return self._act(step)
        handle, judge = self._handles.get(step.block) or _Handle(), self.judge
        old, result = handle.block, None
        if bound := self._binder.bind(step, old, judge.heap.cursor, self._calls_begun + 1):
            self._call(bound, old, meanwhile)
            record = judge.last
            assert record
            if record.new or not keeps_its_block(record.call):
                self._blocks_changed(handle.block, record.new)
                handle.block = record.new
            result = record.call.result
        if step.name:
            self._handles[step.name] = handle
        return result

    def _act(self, step: Step) -> int | None:
        """A step that calls nothing of the allocator's."""
        if step.op == "brk":
            return self._move_break(step.size)
        if step.op == "refuse_brk":
            self.process.segment.refuse_next = True
            self.process.emit(Refusal())
        elif step.op == "steal":
            self._steal(step.size)
        else:
            assert step.op == "split"
            self._split(step, self._handles.get(step.block) or _Handle())
        return None

    def conclude(self) -> None:
        """After the last step. It leaves the heap unfit for more."""
        process, traps = self.process, self.caller.traps
        if not self.judge.calls and self._wants_figures():
            self.caller.figures(self.budget)
        if not self.alive:
            return
        self.before_probes()
        process.listeners.clear()
        process.heap.refuse_growth()
        write, traps.write = traps.write, lambda _fd, _data: None
        process.stacks.on, probe = False, CallerProbe(self.caller, self._probe_budget, _PROBE_LIMIT)
        self.judge.conclude(probe)
        traps.write, self.probed = write, (probe.calls, probe.died)

    def _probe_budget(self) -> int:
        return self.budget() + _PER_BYTE * min(self.judge.heap.memory_held(), _CLEARED_LIMIT)

    def _split(self, step: Step, handle: _Handle) -> None:
        """With no page above the offset, the new name is like that of a failed allocation."""
        if not self.guest.allocator.go:
            raise BrklabError("split() is for Go's arena; no other frees part of a block")
        block, upper = handle.block, _Handle()
        if block and block.placed and step.size < page_up(block.size):
            self.process.emit(Split(block.start, step.size, step.name or f"rest of {block.name}"))
            handle.block, upper.block = self.judge.heap.blocks.touching(block.start, block.end)
            self._blocks_changed(block, handle.block)
            self._blocks_changed(None, upper.block)
        if step.name:
            self._handles[step.name] = upper

    def _blocks_changed(self, ended: Block | None, began: Block | None) -> None:
        if ended:
            for observe in self._observers.block_ended:
                observe(ended)
        if began and began.placed:
            for observe in self._observers.block_began:
                observe(began)

    def _move_break(self, address: int) -> int:
        process = self.process
        if isinstance(process.source, OwnSbrk) or process.image.system == "linux":
            raise BrklabError("brk() is Plan 9's call, and this guest's break is not Plan 9's")
        move = process.record(process.segment.plan9_brk(address), ())
        for block in self.judge.heap.blocks.touching(move.new, move.old):
            self._blocks_changed(block, None)
        return move.result

    def _steal(self, size: int) -> None:
        if not self.process.source.can_steal:
            raise BrklabError("steal() needs a heap over an sbrk that brklab models")
        move = self.process.segment.sbrk(size)
        if move.new > move.old:
            self.process.emit(Steal(move.old, size))
            self._blocks_changed(None, next(self.judge.heap.blocks.touching(move.old, move.new)))

    def _call(self, bound: Bound, old: Block | None, meanwhile: Meanwhile | None) -> None:
        process, caller, observers = self.process, self.caller, self._observers
        function, call, allocator = bound.function, bound.call, self.guest.allocator
        self._calls_begun = process.step = call.step
        role: CallerRole = "first" if meanwhile else "second" if self.is_interrupted else None
        attempt = Attempt(call, old, process.heap.segment.top, caller.locks, role)
        for observe in observers.before_call:
            observe(attempt)
        if meanwhile:
            result = self._interrupted(bound, attempt, meanwhile)
        else:
            budget = partial(self.budget, attempt)
            result = (self.interleaver if role else caller).call(function, bound.values, budget)
        if call.op == "free" and old and result is not None and function.fails(result):
            message = f"{function.name} returned {function.shown(result)} for a live block"
            process.emit(Fault(call.step, "abort", message, (call.entry,)))
        usable = function.read_size(process.machine) if result and function.gives_size else None
        self.alive, attempt.call = result is not None, replace(call, result=result, usable=usable)
        if caller.locks.busy:
            self.judge.counted -= {"no-progress"}  # to refuse is its way not to wait
        for observe in observers.after_call:
            observe(attempt)
        asks_size = result and call.op in ALLOCATING and not self.is_interrupted
        # Operator new may have a heap of its own, of which malloc knows nothing.
        if allocator.usable_size and result and asks_size and not is_new(call.form):
            attempt.call = replace(attempt.call, usable=self._ask(allocator.usable_size, result))
        for observe in observers.before_verdict:
            observe(attempt)
        for damage in attempt.damage:
            process.emit(damage)
        if allocator.self_check and self.alive and not self.is_interrupted:
            self._self_check(allocator.self_check, call)
        if allocator.figures and self._is_telling(attempt.call) and self._wants_figures():
            figures = caller.figures(self.budget)
            self.alive, attempt.call = bool(figures), replace(attempt.call, figures=figures or ())
        process.emit(attempt.call)
        process.step = 0

    def _interrupted(self, bound: Bound, attempt: Attempt, meanwhile: Meanwhile) -> int | None:
        process, interleaver, judge = self.process, self.interleaver, self.judge
        point, budget = meanwhile.point, partial(self.budget, attempt)
        interleaver.thread.announce()
        pause = interleaver.pause(bound.function, bound.values, point, budget)
        if not interleaver.interrupt(pause):
            return None
        judge.counted -= _FOR_ONE_CALLER
        sites = process.image.sites(point.pc)
        process.emit(Interruption(attempt.call, place_of(sites[0]), pause.stack or sites))
        self.is_interrupted = True
        meanwhile.make_steps()
        self.is_interrupted, process.step = False, attempt.call.step
        if interleaver.thread.has_kept_anything:
            judge.counted -= {"lost-memory", "statistics"}  # the first caller cannot reach it
        for observe in self._observers.before_call:
            observe(attempt)
        return interleaver.resume(budget) if self.alive else None

    def _is_telling(self, call: Call) -> bool:
        """Whether to ask for statistics after this call: the heap is young, full or empty."""
        if call.step <= _FIGURES_AT_FIRST or not call.step % _FIGURES_EVERY:
            return True
        if call.op in ALLOCATING:
            return not call.result
        return len(self.judge.heap.blocks.placed) <= 1 and call.step <= _FIGURES_WHEN_EMPTY

    def _wants_figures(self) -> bool:
        has_them = self.guest.allocator.figures and "statistics" in self.judge.counted
        return bool(has_them and self.alive and not (self.judge.tainted or self.is_interrupted))

    def _ask(self, function: Function, pointer: int = 0) -> int | None:
        """Call one of the allocator's queries, which is not a step of its own."""
        answer = self.caller.call(function, {"pointer": pointer}, self.budget)
        self.alive = answer is not None
        return answer

    def _self_check(self, function: Function, call: Call) -> None:
        answer = self._ask(function)
        if answer is not None and not function.is_sound(answer):
            message = f"{function.name} returned {function.shown(answer)} after this call"
            self.process.emit(Fault(call.step, "abort", message, (call.entry,)))

    def budget(self, attempt: Attempt | None = None) -> int:
        """Enough to clear or copy the block and those merged with it, and to walk a free list.

        A heap may also paint the memory that is new to it, and compare every two live blocks.
        """
        if self.guest.call_budget:
            return self.guest.call_budget
        judge, heap, top = self.judge, self.judge.heap, self.process.heap.segment.top
        in_use = top - heap.header.start + heap.mapped
        in_use = new = (in_use if in_use > 0 else 0) + self._largest_area
        size = pairs = 0
        if attempt:
            call, before = attempt.call, attempt.top_before
            size = abs(call.size * call.count) + call.alignment
            if judge.succeeded:
                new = top - before if top > before else 0
        # This runs for every call, where `min` would take most of its time.
        cleared = judge.peak_live
        if not heap.is_arena:
            cleared, pairs = cleared + new, len(heap.blocks.placed)
            pairs = pairs * pairs if pairs < _PAIRED_LIMIT else _PAIRED_LIMIT**2
        size += cleared if cleared < _CLEARED_LIMIT else _CLEARED_LIMIT
        work = _PER_BYTE * (size if size < in_use else in_use)
        return _BASE_BUDGET + work + _PER_CALL * judge.calls + _PER_PAIR * pairs
