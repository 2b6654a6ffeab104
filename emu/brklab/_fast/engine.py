"""Running batches: the driver makes the calls, and the host resets the heap between cases."""

import math
import time
from array import array
from collections.abc import Callable, Hashable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from brklab._allocator.call import FIXED
from brklab._allocator.source import OwnSbrk
from brklab._checks.traits import InstructionBound
from brklab._fast import driver
from brklab._fast.batch import LONGEST_CASE, NO_ROWS, Batch, Indices, Words
from brklab._fast.calls import functions_of
from brklab._fast.driver import Column, Control, Flag
from brklab._fast.process import BatchProcess
from brklab._fast.snapshot import Bounds, Snapshot
from brklab._fast.watchdog import Watchdog
from brklab._image.model import Image
from brklab._loader.guest import Guest
from brklab._machine.convention import C
from brklab._machine.cpu import Machine
from brklab._machine.tlb import widen_tlb
from brklab._process.traps import Traps
from brklab._trace.events import Header
from brklab._words import PAGE, WORD_MAX

_TLB_COVER = 8 << 20
_QUICK_CLEAR = 1 << 20
_ZEROS = memoryview(bytes(_QUICK_CLEAR))
_STALL, _STALL_PER_BYTE, _STALL_PER_INSTRUCTION = 0.03, 2e-8, 5e-9
_HANG_LIMIT = 2
_INDEX, _FIRST, _STOP, _TOP, _HIGH_WATER, _GROWABLE, _WIPE = map(int, list(Control)[:7])


class Mode(Enum):
    """How closely a batch is checked."""

    QUICK = auto()
    """Blocks are marked and read back at their ends."""
    THOROUGH = auto()
    """Blocks are filled and read back in full."""
    GUARDED = auto()
    """As thorough, and an access above the break faults. It runs at a tenth of the speed."""


class Log(NamedTuple):
    """What the driver wrote for each row. It is valid until the engine's next batch.

    `noted` are the rows with a flag, and `any_flags` is their union. `cases` were started, which is
    fewer than all if the batch kept hanging or met its deadline. `stops` gives the pc for each row
    that never came back, or the largest word for a hang. If the guest wrote over the columns, it is
    not `intact`. The `instructions` of each call are counted only if there is a `bound`.
    """

    header: Header
    bounds: Bounds
    block: Words
    held: Words
    flags: Words
    noted: Indices
    any_flags: int
    cursor: Words
    fell_to: Words
    cases: int
    stops: dict[int, int]
    intact: bool
    instructions: Words
    bound: InstructionBound | None

    @property
    def hangs(self) -> int:
        return list(self.stops.values()).count(WORD_MAX)

    def having(self, flag: Flag) -> Indices:
        """The rows with any of these flags."""
        if not self.any_flags & flag.value:
            return NO_ROWS
        return self.noted.compress(self.flags[self.noted] & flag.value != 0)


class FastEngine:
    """A machine that runs batches of one guest. `Mode.GUARDED` needs one that is `guarded`."""

    def __init__(self, guest: Guest, driver_image: Image, reach: int, *, guarded: bool) -> None:
        # Where the guest's own sbrk keeps the break, all of its memory counts as granted.
        self._unwatched = isinstance(guest.source, OwnSbrk)
        self._process = process = BatchProcess(guest, driver_image, reach, guarded=guarded)
        self._machine, self._control = process.machine, process.control
        self._traps, self._watchdog = Traps(process), Watchdog(process.machine.stop)
        self._traps.stop_at_throws()
        self._bound = guest.bound
        self._stall = max(_STALL, _STALL_PER_INSTRUCTION * (guest.call_budget or 0))
        self._columns = np.frombuffer(process.columns, np.uint32).reshape(len(Column), LONGEST_CASE)
        symbols = driver_image.symbols
        self._machine.on_code(symbols["next_case"].address, self._next_case)
        self._machine.on_code(symbols["clear_released"].address, self._clear_released)
        self._machine.on_new_block(self._reach, with_first=False)
        self._registers = self._machine.save()
        self._case, self._wipes, self._soiled = -1, False, False
        self._reached: dict[int, int] = {}
        self._controls: dict[Snapshot, array[int]] = {}
        if not guarded:
            widen_tlb(self._machine, _TLB_COVER)

    @property
    def machine(self) -> Machine:
        return self._machine

    def _reach(self, pc: int, _end: int) -> None:
        self._reached.setdefault(pc, self._control[_INDEX])

    def discoveries(self, rows: int) -> dict[int, list[int]]:
        """The guest's basic blocks that the last batch was the first to reach, by row."""
        tool = self._process.image.target.memory.tool
        found: dict[int, list[int]] = {}
        for pc, row in self._reached.items():
            if row < rows and not tool <= pc < tool + driver.END:
                found.setdefault(row, []).append(pc)
        return found

    def _clear_released(self) -> None:
        control = self._control
        start, end = control[Control.RELEASED_START], control[Control.RELEASED_END]
        low, high = self._process.heap.span
        self._process.memory.zero(max(start, low), min(end, high))

    def _next_case(self) -> None:
        """This runs once for each case, and is most of what a short case costs."""
        control, snapshot = self._control, self._snapshot
        if self._process.trapped:
            self._reset_kernel()
        if self._machine.heap_written or not self._wipes:
            control[_WIPE] = 0
            # One page more, for what an allocator may have written just past its break.
            used = min(
                max(control[_HIGH_WATER], control[_TOP]) + PAGE - snapshot.heap_end, len(self._heap)
            )
            if 0 < used <= _QUICK_CLEAR:
                self._heap[:used] = _ZEROS[:used]
            else:
                self._process.memory.zero(snapshot.heap_end, snapshot.heap_end + used)
        for action in self._actions:
            action()
        control[_TOP] = control[_HIGH_WATER] = self._first_top
        control[_GROWABLE] = self._highest
        self._case = case = self._case + 1
        control[_INDEX] = control[_FIRST] = self._starts[case]
        control[_STOP] = self._starts[case + 1]

    def _reset_kernel(self) -> None:
        process = self._process
        process.trapped = False
        self._traps.restore(self._snapshot.kernel)
        process.heap.map_up_to(self._snapshot.heap_end)

    def _load(self, snapshot: Snapshot) -> None:
        """Whatever ran before, the machine is now exactly as the snapshot has it."""
        process, memory = self._process, self._process.memory
        self._snapshot = snapshot
        process.heap.open(snapshot.conditions)
        self._reset_kernel()
        heap_end, last = snapshot.heap_end, process.heap.span[1]
        near = min(heap_end + _QUICK_CLEAR, last)
        if self._soiled:
            memory.zero(heap_end, near)
            memory.zero(near, last)
        snapshot.restore(memory)
        process.patches.apply()
        self._heap = memory.view(heap_end, last - heap_end)
        self._actions: list[Callable[[], object]] = snapshot.case_actions(memory)
        if any(load.writable and load.executable for load in process.image.loads):
            self._actions.append(process.patches.apply)
        segment = process.segment
        self._highest = segment.highest
        self._first_top = segment.highest if self._unwatched else snapshot.top
        if snapshot not in self._controls:
            self._controls[snapshot] = self._control_words(snapshot)
        words = self._controls[snapshot]
        self._control[: len(words)] = words
        self._control[_WIPE] = self._wipes

    def _control_words(self, snapshot: Snapshot) -> "array[int]":
        process, allocator, segment = self._process, self._process.allocator, self._process.segment
        statics = process.static_spans or [(0, 0)]
        tool = process.image.target.memory.tool
        values = {
            Control.START: segment.start,
            Control.BASE: segment.base,
            Control.DATA_BASE: segment.data_base,
            Control.HIGHEST: segment.highest,
            Control.SHARED: segment.shared,
            Control.STATIC_START: statics[0][0],
            Control.STATIC_END: statics[-1][1],
            Control.MAPPED_START: process.layout.mappings[0],
            Control.MAPPED_END: process.layout.mappings[1],
            Control.CURSOR_ADDRESS: allocator.cursor or tool + driver.CONTROL + 4 * _TOP,
            Control.GOROUTINE: snapshot.goroutine,
        }
        for name, address in driver.go_variables(allocator).items():
            values[Control[f"{name}_ADDRESS"]] = address
        roles = [snapshot.fixed[role] for role in FIXED]
        addresses = [each.address if each else 0 for each in functions_of(allocator).values()]
        return array("I", [*(values.get(word, 0) for word in Control), *roles, *addresses])

    def run(self, batch: Batch, snapshot: Snapshot, mode: Mode, deadline: float = math.inf) -> Log:
        shape, rows, quick = batch.shape, len(batch.size), mode is Mode.QUICK
        columns = self._columns[:, :rows]
        wanted = batch.wanted()
        columns[Column.ORDER], columns[Column.SIZE] = shape.packed, wanted
        if shape.takes_extra:
            columns[Column.ELEMENT], columns[Column.EXTRA] = batch.size, batch.extra
        columns[Column.BLOCK : Column.CURSOR + 1] = 0
        if self._bound:
            columns[Column.INSTRUCTIONS] = 0
        self._starts: list[int] = [*shape.starts.tolist(), rows]
        self._case, self._reached = -1, {}
        self._wipes = bool(self._machine.shift) and quick
        self._load(snapshot)
        entry = self._process.driver.symbols["drive_quickly" if quick else "drive_thoroughly"]
        stops = self._drive(entry.address, wanted, deadline)
        for row in stops:
            columns[Column.FLAGS][row] |= Flag.STOPPED.value
        intact = np.array_equal(columns[Column.ORDER], shape.packed)
        cases = min(self._case + 1, shape.cases)
        block, flags, cursor, fell_to, instructions = columns[Column.BLOCK :]
        noted, held = (flags != 0).nonzero()[0], columns[Column.SIZE] * (block != 0)
        log = Log(
            header=snapshot.header,
            bounds=snapshot.bounds,
            block=block,
            held=held,
            flags=flags,
            noted=noted,
            any_flags=int(np.bitwise_or.reduce(flags[noted])),
            cursor=cursor,
            fell_to=fell_to,
            cases=cases,
            stops=stops,
            intact=intact,
            instructions=instructions,
            bound=self._bound,
        )
        held[log.having(Flag.OUTSIDE)] = 0
        return log

    def _drive(self, entry: int, wanted: Words, deadline: float) -> dict[int, int]:
        machine, control, starts = self._machine, self._control, self._starts
        cases, capacity = len(starts) - 2, self._snapshot.header.capacity
        stops: dict[int, int] = {}
        hangs, retried, heap_end = 0, -1, self._process.heap.span[1]

        def progress() -> tuple[Hashable, float]:
            if time.time() > deadline:
                return "late", 0.0
            case = min(max(self._case, 0), cases)
            sizes = wanted[starts[case] : starts[case + 1]]
            largest = int(sizes[sizes <= capacity].max(initial=0))
            return (case, control[_INDEX]), self._stall + _STALL_PER_BYTE * largest

        with self._watchdog.watching(progress) as stalled:
            while self._case < cases and hangs < _HANG_LIMIT:
                machine.restore(self._snapshot.registers or self._registers)
                C.prepare_call(machine, [], self._snapshot.stack_top)
                self._traps.reset()
                stalled.clear()
                stop, case = machine.run(entry), self._case
                self._soiled = case != cases or machine.heap_written or not self._wipes
                if case == cases:
                    break
                late = time.time() > deadline
                if stalled.is_set() and (late or retried != case):
                    # The host may have been busy. Only a case that stalls twice is a suspect.
                    retried, self._case = case, max(case - 1, -1)
                    again = slice(starts[case], starts[case + 1])
                    self._columns[Column.BLOCK : Column.CURSOR + 1, again] = 0
                    self._columns[Column.SIZE, again] = wanted[again]
                    if late:
                        break
                else:
                    row = min(max(control[_INDEX], starts[case]), starts[case + 1] - 1)
                    # Clearing a wrapped size runs through the whole heap, and costs like a hang.
                    ran_off = wanted[row] > capacity and 0 <= stop.address - heap_end < PAGE
                    hung = stalled.is_set() or bool(ran_off)
                    hangs += hung
                    stops[row] = WORD_MAX if hung else stop.pc
                # A dying guest may have written anywhere, the control block included.
                self._load(self._snapshot)
        return stops
