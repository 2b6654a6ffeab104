"""The judge: it follows one run's events, applies the rules, and keeps each fault once."""

from msgspec.structs import replace

from brklab._checks.findings import Evidence, FaultKey, Finding, Run, fault_key
from brklab._checks.heap import CallRecord, HeapState, Rule, Violation, blaming_the_program
from brklab._checks.history import new_history, picture, row
from brklab._checks.rules import breaks, errno, frees, placement, slowness
from brklab._checks.rules.go_arena import ArenaRules, list_details
from brklab._checks.rules.lost_memory import LostMemory
from brklab._checks.rules.progress import Progress
from brklab._checks.rules.statistics import Statistics
from brklab._checks.traits import SMALL, Probe, Traits
from brklab._trace.blocks import Block, Change
from brklab._trace.case import Conditions
from brklab._trace.events import (
    ArenaState,
    Brk,
    Call,
    Cursor,
    Damage,
    Emit,
    Event,
    Fault,
    Flagged,
    Grant,
    Header,
    Interruption,
    Refusal,
    Site,
    Split,
    Steal,
)
from brklab._trace.ops import ALLOCATING
from brklab._trace.steps import block_name, lead_in
from brklab._words import Area

_Inside = Brk | Cursor | Damage | Fault
_OF_SBRK = "sbrk-contract", "stack-reserve"
_OF_NULL = frozenset({"null-new", "refused-shrink"})
"""Only a call that gives NULL can break these."""
_ROUTINE_OPS = frozenset({"alloc", "calloc", "memalign", "realloc"})
_NOWHERE = Area(0, 0)
_FINDINGS_LIMIT = 100


class Judge:
    """The judge of one run. Each event goes on to `sink`, and a `Flagged` follows each new finding.

    After a fault that damages the allocator's own state, the run is `tainted`. The judge then
    reports nothing more, even if that fault's check is not counted: what follows is only its
    consequence.
    """

    def __init__(
        self, header: Header, traits: Traits, counted: frozenset[str], sink: Emit | None = None
    ) -> None:
        self.heap = HeapState(header, traits)
        self.counted, self._sink = counted, sink
        self.findings: dict[FaultKey, Finding] = {}
        self.tainted = False
        self.calls = self.succeeded = self.failed = self.peak_live = 0
        self.last: CallRecord | None = None
        self.last_allocation: CallRecord | None = None
        self._peak_reach, self._unused_at_failure = 0, 0.0
        self._reaches: dict[int, int] = {}
        self._inside: dict[int, list[_Inside]] = {}
        self._history = new_history()
        self._state: ArenaState | None = None
        self._interrupted: tuple[Interruption, CallRecord] | None = None
        self._progress = Progress()
        rules = placement.rules() | breaks.rules() | {"no-progress": self._progress}
        rules |= errno.rules() | slowness.rules()
        self._rules_for_null = [rule for check, rule in rules.items() if check in counted]
        self._rules = [rule for check, rule in rules.items() if check in counted - _OF_NULL]
        is_traced_heap = header.contract == "heap" and not header.driven
        self._has_routine = is_traced_heap and "last-block-free" not in counted
        self._judges_progress = "no-progress" in counted
        self._last_area, self._last_reach = _NOWHERE, 0
        self._last_rules: list[Rule] = [ArenaRules()] if header.contract == "go" else []
        if traits.figures and "statistics" in counted:
            self._last_rules.append(Statistics())
        audits = "lost-memory" in counted and header.contract == "heap"
        self._lost_memory = LostMemory(self.heap) if audits else None
        if sink:
            sink(header)

    def observe(self, event: Event) -> None:
        if type(event) is ArenaState:
            self._state = event
            return
        if self._sink:
            self._sink(event)
        if type(event) is Call:
            if not (self._has_routine and self._follow_routine(event)):
                self._judge_call(event)
        elif isinstance(event, _Inside):
            if event.step:
                self._inside.setdefault(event.step, []).append(event)
            else:
                self._outside_call(event)
        elif isinstance(event, Interruption):
            self._interrupt(event)
        elif isinstance(event, Grant) and event.source == "mmap":
            self._grant(event)
        elif isinstance(event, Refusal):
            self._history.append(event)
        elif isinstance(event, Steal):
            self._steal(event)
        elif isinstance(event, Split) and (block := self.heap.blocks.at(event.start)):
            self._history.append(self.heap.blocks.split(block, event.offset, event.name))

    def conclude(self, probe: Probe) -> None:
        """After the last step, apply the rules that must make calls of their own."""
        audit = self._lost_memory if "lost-memory" in self.counted and not self.tainted else None
        if audit and (lost := audit.conclude(probe)):
            self.report(lost, self.last)

    @property
    def is_full(self) -> bool:
        """Whether there are so many findings that no more are kept."""
        return len(self.findings) >= _FINDINGS_LIMIT

    def summary(self) -> Run:
        return Run(
            target=self.heap.header.target,
            calls=self.calls,
            succeeded=self.succeeded,
            failed=self.failed,
            findings=tuple(self.findings.values()),
            checks=tuple(sorted(self.counted)),
            peak_break=self._peak_reach,
            peak_live=self.peak_live,
            _unused_at_failure=self._unused_at_failure,
        )

    def _grant(self, event: Grant) -> None:
        self._last_area = _NOWHERE
        self.heap.follow_mapping(event)
        if event.revoked and self._lost_memory:
            self._lost_memory.forget(event.start, event.start + event.size)

    def _steal(self, event: Steal) -> None:
        """The stolen bytes are one more live block, which nobody will free."""
        made = Call(self.calls, "sbrk", Site(0), event.start, event.size)
        self.heap.blocks.add(Block("stolen memory", event.start, event.size, made, placed=True))
        self.heap.top, self.heap.was_shared = event.start + event.size, True
        self._history.append(event)

    def _apply(self, event: _Inside) -> None:
        heap = self.heap
        if isinstance(event, Brk):
            heap.top, self._last_area = event.new, _NOWHERE
            if event.new != event.old:
                heap.break_moved = True
            if event.new - heap.header.start > self._peak_reach:
                self._peak_reach = event.new - heap.header.start
        elif isinstance(event, Cursor):
            heap.set_cursor(event.new)
            if event.new < event.old:
                heap.last_fall = event

    def _outside_call(self, event: _Inside) -> None:
        self._apply(event)
        if isinstance(event, Brk):
            self._history.append(event)
        elif isinstance(event, Fault):
            header, violation = self.heap.header, _violation(event)
            is_c_program = header.contract in ("arena", "heap") and not header.driven
            is_programs = is_c_program and event.check == "crash"
            self.report(blaming_the_program(violation) if is_programs else violation)
        elif isinstance(event, Damage):
            self.report(placement.stray_write(self.heap, event, event.stack))

    def _record(self, call: Call) -> CallRecord:
        """With all that has happened inside the call, which is also applied to the heap."""
        heap = self.heap
        record = CallRecord(call, [], [], [], [], heap.cursor, heap.top)
        for event in self._inside.pop(call.step, ()):
            self._apply(event)
            if isinstance(event, Brk):
                record.brks.append(event)
            elif isinstance(event, Cursor):
                record.cursors += [event] if heap.cursor else []
            elif isinstance(event, Damage):
                record.damage.append(event)
            else:
                record.faults.append(event)
        return record

    def _interrupt(self, event: Interruption) -> None:
        """So far the call has run alone, and so what it did is followed but not judged."""
        record, change = self._record(event.call), self.heap.blocks.interrupt(event.call)
        record.old, self._interrupted = change.given, (event, record)
        self.heap.freed.extend(change.ended)
        self._history.append(record)
        if self._lost_memory:
            self._lost_memory.follow(record, change.ended)

    def _remember(self, record: CallRecord) -> None:
        """An interrupted call keeps its place in the history, ahead of the second caller's."""
        if self._interrupted:
            event, begun = self._interrupted
            if record.call.step == event.call.step:
                moves = {
                    "brks": begun.brks + record.brks,
                    "cursors": begun.cursors + record.cursors,
                }
                whole, self._interrupted = replace(record, **moves), None
                entries = [whole if entry is begun else entry for entry in self._history]
                self._history.clear()
                self._history.extend(entries)
                return
            record.lead_in = lead_in(event.place, is_first=self._history[-1] is begun)
        self._history.append(record)

    def _follow_routine(self, call: Call) -> bool:
        """Only keep the books, if no rule could object to a program's call. Says whether it did.

        Such a call has no events inside it. Any block that it is given is live, and any that it
        gives is aligned, is clear of the others, and lies in the same memory as the last.
        """
        heap, start = self.heap, call.result
        blocks, old, new = heap.blocks, None, None
        if start is None or self._inside:
            return False
        if call.pointer and not ((old := blocks.newest_at.get(call.pointer)) and old.placed):
            return False
        if call.op != "free":
            size, area = call.size * call.count, self._last_area
            if not (
                call.op in _ROUTINE_OPS
                and area[0] <= start < start + size <= area[1]
                and not start % heap.header.alignment
                and not (call.alignment and start % call.alignment)
            ):
                return False
            new = Block(block_name(blocks.allocations), start, size, call, True)
        if old:
            blocks.remove(old)
        if new:
            blocks.add(new)
            if not new.placed:
                blocks.remove(new)
                if old:
                    blocks.add(old)
                return False
        self.calls += 1
        record = CallRecord(call, [], [], [], [], heap.cursor, heap.top, old, new)
        self._history.append(record)
        if old:
            heap.freed.append(old)
            heap.past.add(old, call)
        if new:
            self.last_allocation = record
            self.succeeded += 1
            blocks.allocations += 1
            if (
                start + size > self._last_reach
                or blocks.bytes > self.peak_live
                or size > heap.largest_served
            ):
                self._note_peaks(new)
        if self._judges_progress:
            if blocks.newest_at:
                self._progress.extend_cycle(call, new.size if new else 0)
            else:
                for violation in self._progress(heap, record):
                    self.report(violation, record)
        return True

    def _judge_call(self, call: Call) -> None:
        heap = self.heap
        record = self.last = self._record(call)
        record.free_before = heap.free_list
        if state := self._state:
            record.state, heap.free_list, self._state = state, state.free or (), None
        self.calls += 1
        if allocates := call.op in ALLOCATING:
            self.last_allocation = record
        if (not call.result or call.op == "sbrk") and call.failed:
            self._note_failure(call)
        change = heap.blocks.release(call)
        record.old = change.given
        block = record.new = heap.blocks.block_from(call) if allocates else None
        if change.given and change.ended:
            heap.freed.append(change.given)
        self._remember(record)
        self._apply_rules(record, change)
        if block:
            heap.blocks.add(block)
            if call.result:
                self.succeeded += 1
            if block.placed:
                self._note_peaks(block)
        for rule in self._last_rules:
            for violation in rule(heap, record):
                self.report(violation, record)
        if self._lost_memory:
            self._lost_memory.follow(record, change.ended)

    def _note_failure(self, call: Call) -> None:
        """Fragmentation is to blame if the holes and the untouched rest together had room."""
        self.failed += 1
        heap, reach, live = self.heap, self._peak_reach, self.heap.blocks.bytes
        size = heap.header.capacity if heap.traits.grows else heap.memory_held()
        if 0 < live < reach and size - reach - SMALL < call.wanted <= size - live:
            self._unused_at_failure = max(self._unused_at_failure, 1 - live / reach)

    def _note_peaks(self, block: Block) -> None:
        """Where no break moves, the highest block of each pool or array stands in for it."""
        heap, area, end = self.heap, self._last_area, block.start + block.size
        if block.size > heap.largest_served:
            heap.largest_served = block.size
        if heap.blocks.bytes > self.peak_live:
            self.peak_live = heap.blocks.bytes
        if not (self._has_routine and area.start <= block.start and end <= area.end):
            area = self._last_area = heap.area_holding(block.start, end) or _NOWHERE
        elif end <= self._last_reach:
            return
        start, self._last_reach = area.start if area.end else block.start, end
        reach = end - start
        if reach > self._reaches.get(start, 0) and not heap.mapped:
            self._reaches[start] = reach
            reach = sum(self._reaches.values())
        if reach > self._peak_reach:
            self._peak_reach = reach

    def _apply_rules(self, record: CallRecord, change: Change) -> None:
        """Causes come before their consequences, which a fatal cause then silences."""
        heap, call, report = self.heap, record.call, self.report
        if call.pointer and (bad_free := frees.bad_free(heap, call, change)):
            is_go = heap.header.contract == "go"
            report(bad_free if is_go else blaming_the_program(bad_free), record)
        if record.old and heap.cannot_fit(record.old.made):
            self.tainted = True
        for fault in record.faults:
            if fault.check in _OF_SBRK:
                report(_violation(fault), record)
        if heap.cannot_fit(call) and (wrapped := placement.size_wrap(heap, record)):
            report(wrapped, record)
            return
        if call.result is not None:
            if (record.brks or record.cursors) and (above := breaks.live_above_break(heap, record)):
                report(above, record)
            for violation in placement.placement(heap, record) if record.new else ():
                report(violation, record)
            for rule in self._rules if call.result else self._rules_for_null:
                for violation in rule(heap, record):
                    report(violation, record)
        for violation in placement.damage(heap, record) if record.damage else ():
            report(violation, record)
        for fault in record.faults:
            report(_violation(fault), record)

    def report(self, violation: Violation, record: CallRecord | None = None) -> None:
        """Make a finding, unless it is known. `record` is the call in which it showed."""
        silenced, self.tainted = self.tainted, self.tainted or violation.fatal
        if silenced or violation.check not in self.counted:
            return
        site = violation.stack[0] if violation.stack else Site(0)
        finding = Finding(violation.check, violation.message, site.function, site.file, site.line)
        evidence = Evidence(stack=violation.stack, function_called=violation.showed_in)
        finding = replace(finding, _evidence=evidence)
        if fault_key(finding) in self.findings or self.is_full:
            return
        header = self.heap.header
        spans, marks = picture(self.heap, record, violation) if record else ((), ())
        step = record.call.step if record else 0
        evidence = replace(
            evidence,
            step=step,
            blamed_step=violation.earlier_step or step,
            label=violation.label,
            details=(*violation.details, *(list_details(record) if record else ())),
            rows=tuple(map(row, self._history)),
            spans=spans,
            marks=marks,
            related=violation.related,
            conditions=Conditions.of(header),
            address=violation.address,
            extent=violation.extent,
            words=violation.words,
            query=violation.query,
        )
        self.findings[fault_key(finding)] = replace(finding, _evidence=evidence)
        if self._sink:
            address = violation.address or (violation.harmed.start if violation.harmed else None)
            blocks = tuple(block.made.step for block in violation.blocks)
            told = finding.check, finding.message, violation.stack
            self._sink(Flagged(step, *told, address, violation.related, blocks))


def _violation(fault: Fault) -> Violation:
    related = *fault.related, *((f"proc {pid}", stack) for pid, stack in fault.procs)
    return Violation(
        fault.check, fault.message, fault.stack, address=fault.address, related=related, fatal=True
    )
