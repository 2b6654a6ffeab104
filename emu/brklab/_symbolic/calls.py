"""A call with its numbers left open, and what becomes of it along one path."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from brklab._allocator.call import Function, Role
from brklab._machine.descriptors import thread_base
from brklab._symbolic.cpu import Cpu, Hook
from brklab._symbolic.effort import Effort
from brklab._symbolic.hooks import routines, stand_ins
from brklab._symbolic.lifter import Lifter
from brklab._symbolic.memory import Memory
from brklab._symbolic.path import TOO_DEEP, Broken, Path, Unfinished
from brklab._symbolic.rules import Ending, Rules
from brklab._symbolic.snapshot import Snapshot
from brklab._symbolic.terms import Value, and_, eq, mul, not_, product_wraps
from brklab._symbolic.traps import serve_trap
from brklab._trace.forms import is_new
from brklab._trace.ops import ALLOCATING, OPERATIONS, Op

_EFFORT_OF_SELF_CHECK = 1500 * Effort.OF_INSTRUCTION


class OpenCall(Struct, frozen=True):
    """`values` are for the function's roles, and `alignment` is as a step has it.

    The rules on a block's bytes look at the one at `offset`, which is open too.
    """

    op: Op
    function: Function
    values: Mapping[Role, Value]
    alignment: Value = 0
    offset: Value = 0


class Outcome(NamedTuple):
    """What the calls returned, as far as they did. At `pc`, the path `broke` a check or is
    `unfinished` for a reason.
    """

    results: tuple[int, ...]
    pc: int = 0
    broke: str = ""
    unfinished: str = ""


class Follower:
    """It makes calls on a snapshot, along whichever path it is given.

    `trusted` names the `routines` that its paths have called, and a self-check that was left out.
    """

    def __init__(self, snapshot: Snapshot, lifter: Lifter, effort: Effort) -> None:
        self._snapshot, self._lifter, self._effort = snapshot, lifter, effort
        self._loops: set[int] = set()
        self._caller, self._machine = snapshot.caller, snapshot.process.machine
        self.trusted: set[str] = set()
        self.routines: dict[int, Hook] = dict(routines(snapshot.process.image, self.trusted))
        target = self._machine.target
        general = (name for name in target.registers.dwarf if name != target.registers.pc)
        self._registers = {name: self._machine.register(name) for name in general}
        self._registers |= target.pcode.start
        if target.pcode.thread_base:
            self._registers[target.pcode.thread_base] = thread_base(self._machine)
        thread = target.linux and target.linux.thread_register
        self._settings = {"thread": self._machine.register(thread)} if thread else {}

    @cached_property
    def _self_check(self) -> Function | None:
        """The allocator's own, unless it is too long to follow after every path."""
        if function := self._snapshot.process.allocator.self_check:
            trial = Follower(self._snapshot, self._lifter, Effort(_EFFORT_OF_SELF_CHECK))
            try:
                trial.call(trial.new_cpu(Path((), self._snapshot.read)), function, {})
            except (Broken, Unfinished):
                self.trusted.add(function.name)
                return None
        return function

    def new_cpu(self, path: Path, refuse: Value = 0) -> Cpu:
        hooks = self.routines | dict(stand_ins(self._caller))
        memory = Memory(self._snapshot, path, self._effort, refuse)
        cpu = Cpu(self._machine.target, self._lifter, memory, hooks, serve_trap, self._loops)
        for name, value in self._registers.items():
            cpu.set_register(name, value)
        cpu.settings |= self._settings
        return cpu

    def follow(self, calls: Sequence[OpenCall], refuse: Value, path: Path) -> Outcome:
        """A second call is made only after sbrk, or once the first has given a block."""
        cpu, results = self.new_cpu(path, refuse), list[int]()
        try:
            for call in calls:
                result = self._judged(cpu, call)
                results += [path.value(result)] * bool(OPERATIONS[call.op].gives)
                if not (cpu.memory.new or call.op == "sbrk"):
                    break
        except Broken as broken:
            return Outcome(tuple(results), cpu.pc, broke=broken.check)
        except Unfinished as reason:
            return Outcome(tuple(results), cpu.pc, unfinished=str(reason))
        except RecursionError:
            return Outcome(tuple(results), cpu.pc, unfinished=TOO_DEEP)
        return Outcome(tuple(results))

    def call(self, cpu: Cpu, function: Function, values: Mapping[Role, Value]) -> Value:
        """The result, as `Caller.call` gives it. The real machine lays the call out."""
        machine, convention, target = self._machine, function.convention, cpu.target
        known = {role: cpu.path.value(value) for role, value in values.items()}
        out = self._caller.open(function, known, self._caller.stack_top).values["out"]
        *slots, total = function.slots(machine)
        words: list[Value] = [convention.argument(machine, slot) for slot in range(total)]
        for slot, role in zip(slots, function.arguments, strict=True):
            words[slot] = values.get(role, words[slot]) if isinstance(role, str) else words[slot]
        cpu.set_register(target.registers.sp, sp := machine.sp)
        cpu.set_word_at(target.registers.link or sp, machine.home)
        for slot, word in enumerate(words):
            cpu.set_word_at(convention.place(target, sp, slot), word)
        if gives_through_out := "out" in function.arguments:
            cpu.set_word_at(out + 4 * function.word, 0)
        cpu.pc = function.address
        cpu.run_until(machine.home)
        status = self._status(cpu, function)
        if not gives_through_out:
            return status
        fails = function.passes is not None and not cpu.path.decide(eq(status, function.passes))
        return 0 if fails else cpu.word_at(out + 4 * function.word)

    @staticmethod
    def _status(cpu: Cpu, function: Function, index: int = 0) -> Value:
        place = function.convention.result_place(cpu.target, cpu.sp, index)
        return and_(cpu.word_at(place), function.mask)

    def _judged(self, cpu: Cpu, call: OpenCall) -> Value:
        function, path = call.function, cpu.path
        result = self.call(cpu, function, call.values)
        if call.op == "sbrk":
            return result
        allocates = call.op in ALLOCATING
        told = self._status(cpu, function, 1) if function.gives_size else None
        factors = call.values["size"], call.values["count"]
        wanted, wraps = mul(*factors), product_wraps(*factors)
        ending = Ending(call.op, result, wanted, wraps, call.alignment, told)
        usable_size = (
            None if is_new(function.form) else self._snapshot.process.allocator.usable_size
        )
        if allocates and usable_size and not path.decide(eq(result, 0)):
            ending = ending._replace(told=self.call(cpu, usable_size, {"pointer": result}))
        size = Rules(cpu.memory, ending).apply(call.offset)
        if (check := self._self_check) and not cpu.memory.new:
            answer = self.call(cpu, check, {})
            is_sound = not_(eq(answer, 0)) if check.passes is None else eq(answer, check.passes)
            path.demand(is_sound, "abort")
        cpu.memory.new = None if size == 0 else (result, size)
        return result
