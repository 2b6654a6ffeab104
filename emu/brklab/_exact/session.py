"""The exact engine: steps made one at a time, with real traps, and judged as they end."""

from collections.abc import Iterator

from msgspec import Struct

from brklab._allocator.call import Function, Role
from brklab._checks.judge import Judge
from brklab._errors import BrklabError
from brklab._exact.accesses import AccessWatch
from brklab._exact.fills import WHOLE_LIMIT, Fills
from brklab._loader.guest import Guest
from brklab._machine.memory import READ
from brklab._process.caller import Caller
from brklab._process.cursor import CursorWatch
from brklab._trace.blocks import Block
from brklab._trace.case import Conditions
from brklab._trace.events import Call, Damage, Emit, Fault, Grant, Refusal, Steal
from brklab._trace.ops import ALLOCATING, Op
from brklab._trace.steps import Step
from brklab._words import signed

_BASE_BUDGET = 3_000_000
_PER_BYTE, _PER_CALL = 8, 200
_CLEARED_LIMIT = 32 << 20
# With more live blocks than this, a call is followed by reading back only those near it.
_READ_ALL_LIMIT = 128


class _Handle(Struct):
    """What a name stands for. Through realloc, several names may share one."""

    block: Block | None = None


class Session:
    """`begin` starts from the image as loaded, so one session can judge many scripts.

    `watch` adds the memory hooks. `accesses` counts what they have seen since `begin`, and `alive`
    is false once the guest has crashed.
    """

    def __init__(self, guest: Guest, reach: int | None, *, watch: bool) -> None:
        self.guest = guest
        self.caller = Caller(guest, reach)
        self.process = process = self.caller.process
        self._cursor = CursorWatch(process)
        self._watch = AccessWatch(process) if watch else None

    def begin(
        self, conditions: Conditions, counted: frozenset[str], sink: Emit | None = None
    ) -> Judge:
        process = self.process
        start_up = self.caller.start(conditions)
        self._cursor.reset()
        self.judge = judge = Judge(process.header(driven=True), counted, sink)
        process.emit = judge.observe
        for start, size in process.statics():
            judge.observe(Grant(0, start, size, "static"))
        for event in start_up:
            if isinstance(event, Grant | Fault):
                judge.observe(event)
        self.alive = not any(isinstance(event, Fault) for event in start_up)
        self.accesses = 0
        if self._watch:
            self._watch.reset()
        self._handles: dict[str, _Handle] = {}
        self._fills = Fills(process.memory)
        return judge

    def notes(self) -> tuple[str, ...]:
        """What this session could not do."""
        gave_up = self._watch and self._watch.gave_up
        note = "so many calls cleared or copied memory that later ones ran without memory hooks"
        return (*self.caller.notes, *([note] if gave_up else []))

    def make(self, step: Step) -> int | None:
        """What the call returned; None if there was no call, or if it did not return."""
        process = self.process
        if step.op == "refuse_brk":
            process.segment.refuse_next = True
            process.emit(Refusal())
            return None
        allocator = self.guest.allocator
        if step.op == "steal" and (allocator.own_sbrk or not allocator.sbrk):
            raise BrklabError("steal() needs a heap over an sbrk that brklab models")
        if step.op == "brk" and (process.layout.own or process.image.system == "linux"):
            raise BrklabError("brk() is Plan 9's call, and this guest's break is not Plan 9's")
        if step.op == "brk":
            move = process.record(process.segment.plan9_brk(step.size), ())
            for block in list(self.judge.heap.blocks.touching(move.new, move.old)):
                self._fills.forget(block)
            return move.result
        if step.op == "steal":
            move = process.segment.sbrk(step.size)
            if move.new > move.old:
                process.emit(Steal(move.old, step.size))
                self._fills.fill(next(self.judge.heap.blocks.touching(move.old, move.new)))
            return None
        assert step.op != "repeat"
        handle = self._handles.get(step.block) or _Handle()
        if step.op == "free" and step.block and handle.block is None:
            return None
        result = self._call(step, step.op, handle.block)
        record = self.judge.last
        assert record
        if step.op != "realloc" or result or not step.size:
            if handle.block:
                self._fills.forget(handle.block)
            handle.block = record.new
        if record.new and record.new.placed:
            self._fills.fill(record.new)
        if step.name:
            self._handles[step.name] = handle
        return result

    def _function(self, op: Op) -> Function:
        allocator = self.guest.allocator
        function = allocator.functions.get(op)
        if function is None and op == "reserve":
            function = allocator.functions.get("alloc")
        if function is None:
            has = ", ".join(allocator.functions) or "no allocator"
            raise BrklabError(f"{self.guest.image.name} has no {op} function; it has {has}")
        return function

    def _call(self, step: Step, op: Op, old: Block | None) -> int | None:
        process, judge, function = self.process, self.judge, self._function(op)
        size = old.size if old and op == "free" else step.size
        count = step.extra if op == "calloc" else 1
        alignment = step.extra if op == "memalign" else 0
        pointer = old.start if old else 0
        values: dict[Role, int] = {
            "size": size, "pointer": pointer, "count": count, "alignment": alignment,
        }  # fmt: skip
        process.step, top_before = judge.calls + 1, process.segment.top
        if self._watch:
            self._watch.begin(judge.heap.blocks, old, size if op == "realloc" else 0)
        result = self.caller.call(function, values, lambda: self._budget(size * count))
        seen = self._watch.end() if self._watch else []
        self.accesses += self._watch.accesses if self._watch else 0
        self._cursor.catch_up()
        self.alive = result is not None
        call = Call(
            process.step,
            op,
            process.image.sites(process.image.target.instruction(function.address))[-1],
            result,
            size=size,
            pointer=pointer,
            count=count,
            alignment=alignment,
            usable=self._usable_size(result) if op in ALLOCATING else None,
            name=old.name if old and op == "free" else step.name,
        )
        if result is not None:
            seen += self._read_back(call, old, {damage.block for damage in seen})
            seen += self._new_contents(call, old, top_before)
        for damage in seen:
            process.emit(damage)
        self._self_check(call)
        process.emit(call)
        process.step = 0
        return result

    def _ask(self, function: Function, pointer: int = 0) -> int | None:
        """Call one of the allocator's queries, which is not a step of its own."""
        answer = self.caller.call(function, {"pointer": pointer}, lambda: self._budget(0))
        self.alive = answer is not None
        return answer

    def _usable_size(self, block: int | None) -> int | None:
        function = self.guest.allocator.usable_size
        return self._ask(function, block) if function and block else None

    def _self_check(self, call: Call) -> None:
        function = self.guest.allocator.self_check
        if not function or not self.alive:
            return
        answer = self._ask(function)
        if answer is not None and not function.is_sound(answer):
            message = f"{function.name} returned {signed(answer)} after this call"
            self.process.emit(Fault(call.step, "abort", message, (call.entry,)))

    def _budget(self, size: int) -> int:
        """Enough to clear or copy the block and those merged with it, and to walk a free list."""
        judge, header = self.judge, self.judge.heap.header
        in_use = (
            self.process.segment.top
            - header.start
            + sum(end - start for start, end in judge.heap.grants)
        )
        handled = min(max(in_use, 0), abs(size) + min(judge.peak_live, _CLEARED_LIMIT))
        return _BASE_BUDGET + _PER_BYTE * handled + _PER_CALL * judge.calls

    def _read_back(self, call: Call, old: Block | None, blamed: set[int]) -> list[Damage]:
        fills, live = self._fills, self.judge.heap.blocks
        blocks = live.placed
        if len(blocks) > _READ_ALL_LIMIT:
            near = (live.around(address, 2) for address in (call.pointer, call.result) if address)
            blocks = list(dict.fromkeys(block for group in near for block in group))
        survives = call.op == "realloc" and call.size and not call.result
        damage = []
        for block in blocks:
            if block is old and not survives:
                continue
            if (address := fills.first_change(block, block.start, block.size)) is not None:
                # The damage is told once. Pages that the kernel has taken back must stay zero.
                present = self.process.memory.allows(block.start, block.size, READ)
                (fills.fill if present else fills.forget)(block)
                if block.start not in blamed:
                    damage.append(Damage(call.step, "changed", address, block.start))
        return damage

    def _new_contents(self, call: Call, old: Block | None, top_before: int) -> Iterator[Damage]:
        start, size, memory = call.result, call.wanted, self.process.memory
        if call.op not in ALLOCATING or not start or not size:
            return
        if self.judge.heap.cannot_fit(call) or not memory.allows(start, size, READ):
            return
        if old and (address := self._fills.first_change(old, start, size)) is not None:
            yield Damage(call.step, "lost", address, start)
        if call.op == "calloc" or self.judge.heap.is_arena:
            # Pages that the kernel granted in this call were zero, so only their ends are read.
            end = start + size
            used = min(end, max(start, top_before) + WHOLE_LIMIT)
            for low, high in (start, used), (max(used, end - WHOLE_LIMIT), end):
                if (address := memory.first_nonzero(low, high)) is not None:
                    yield Damage(call.step, "dirty", address, start)
                    return
