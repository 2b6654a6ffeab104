"""The guest's own sbrk along one path, as `_process/own_sbrk.py` watches it for known numbers."""

from brklab._allocator.source import OwnSbrk
from brklab._checks.rules.sbrk import FAILURE
from brklab._process.own_sbrk import MOVED_BYTES, SbrkWatch, board_stack
from brklab._symbolic.cpu import Cpu
from brklab._symbolic.terms import Value, add, and_, eq, le, lt, mask, not_, shr, sign_extended

_BITS = 40
_OFFSET = 1 << 36
"""Added to each break, so that one which falls below zero still compares as lower."""
_CHECK = "sbrk-contract"


class Watch:
    """The hook on it, for one path. The break lies between `_low` and `_high`."""

    def __init__(self, watch: SbrkWatch, own: OwnSbrk | None) -> None:
        self._watch, self._own, rule = watch, own, watch.current_rule()
        self._start, self._slack, self._is_running = rule.start, rule.slack, False
        self._low: Value = rule.low + _OFFSET
        self._high: Value = rule.high + _OFFSET

    def __call__(self, cpu: Cpu) -> None:
        process, segment = cpu.memory.snapshot.process, cpu.memory.segment
        returns_to, sp = cpu.return_point()
        if self._is_running:
            cpu.run_until(returns_to, past_hook=True)
            return
        function = process.source.watched_sbrk
        assert function
        given = cpu.argument(function.arguments.index("size"))
        falls = cpu.path.decide(shr(given, 31))
        increment = sign_extended(given, 32, _BITS) if falls else given
        if self._is_refused(
            cpu, increment, falls=falls, scripted=returns_to == process.machine.home
        ):
            cpu.return_now(segment.refuse(FAILURE))
            return
        if self._own and self._own.sp:
            moved = board_stack(self._own.sp, cpu.sp)
            for offset in range(0, MOVED_BYTES, 4):
                cpu.set_word_at(moved + offset, cpu.memory.peek(cpu.sp + offset))
            cpu.set_register(cpu.target.registers.sp, moved)
        refusals, self._is_running = segment.refusals, True
        cpu.run_until(returns_to, past_hook=True)
        self._is_running = False
        cpu.set_register(cpu.target.registers.sp, sp)
        answer = cpu.register(cpu.target.registers.result)
        cpu.path.demand(not_(eq(answer, 0)), _CHECK)
        if not cpu.path.decide(eq(answer, FAILURE)):
            self._granted(cpu, increment, answer, falls=falls)
        elif falls and segment.refusals == refusals and self._start is not None:
            margin = 0 if cpu.path.decide(eq(and_(increment, self._slack), 0)) else self._slack
            owed = le(self._start + margin + _OFFSET, add(self._low, increment, _BITS))
            cpu.path.demand(not_(owed), _CHECK)

    def _is_refused(self, cpu: Cpu, increment: Value, *, falls: bool, scripted: bool) -> bool:
        """Whether brklab answers in its place."""
        decide, segment = cpu.path.decide, cpu.memory.segment
        low, high = (add(each, increment, _BITS) for each in (self._low, self._high))
        if falls:
            return scripted and self._start is not None and decide(lt(low, self._start + _OFFSET))
        if not self._own or decide(eq(increment, 0)):
            return False
        refused, segment.refuse_next = decide(segment.refuse_next), 0
        if refused or self._enters_stack(cpu, low):
            return refused
        wall, highest = self._own.wall or 0, segment.known.highest
        return highest < wall and decide(and_(lt(highest + _OFFSET, high), le(low, wall + _OFFSET)))

    def _enters_stack(self, cpu: Cpu, top: Value) -> bool:
        limit = self._own.stack_limit if self._own else 0
        counts = "stack-reserve" in cpu.memory.snapshot.counted
        is_judged = counts and 0 < limit <= cpu.memory.segment.known.cap
        return is_judged and cpu.path.decide(lt(limit + _OFFSET, top))

    def _granted(self, cpu: Cpu, increment: Value, answer: Value, *, falls: bool) -> None:
        path, segment, old = cpu.path, cpu.memory.segment, add(answer, _OFFSET, _BITS)
        if self._start is None:
            self._start = path.pin(answer)
        else:
            path.demand(and_(le(self._low, old), le(old, self._high)), _CHECK)
        fixed = self._watch.fixed_memory(self._start)
        start = segment.known.start if fixed is None else fixed.start
        end = segment.top if fixed is None else fixed.stop
        new = add(old, increment, _BITS)
        path.demand(le(new, add(end, _OFFSET, _BITS)), _CHECK)
        path.demand(le(start - self._slack + _OFFSET, new), _CHECK)
        path.demand(int(not self._enters_stack(cpu, new)), "stack-reserve")
        self._low = add(new, -self._slack * falls & mask(_BITS), _BITS)
        self._high = add(new, self._slack, _BITS)
        if self._own:
            segment.set_top(add(answer, increment))
