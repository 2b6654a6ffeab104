"""Running batches: the driver makes the calls, and the host resets the heap between cases."""

import math
import time
from array import array
from collections.abc import Hashable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from brklab._allocator.call import FIXED
from brklab._checks.traits import InstructionBound
from brklab._fast import driver
from brklab._fast.batch import NO_ROWS, Batch, Indices, Words
from brklab._fast.calls import functions_of
from brklab._fast.driver import Column, Control, Flag
from brklab._fast.process import BatchProcess
from brklab._fast.resets import Resets
from brklab._fast.scan import Calls, Scanner
from brklab._fast.snapshot import Snapshot
from brklab._fast.watchdog import Watchdog
from brklab._image.model import Image
from brklab._loader.guest import Guest
from brklab._machine.convention import C
from brklab._machine.cpu import Machine
from brklab._machine.memory import CLEAR_LIMIT
from brklab._machine.tlb import widen_tlb
from brklab._process.traps import Traps
from brklab._trace.events import Header
from brklab._words import PAGE, WORD_MAX

_TLB_COVER = 16 << 20
_STALL, _STALL_PER_BYTE, _STALL_PER_INSTRUCTION = 0.03, 2e-8, 5e-9
_HANG_LIMIT = 2
_INDEX = Control.INDEX.value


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

    `any_flags` is the union of the `flags`. `cases` were started, which is fewer than all if the
    batch kept hanging or met its deadline. `stops` gives the pc for each row that never came back,
    or the largest word for a hang. If the guest wrote over the columns, it is not `intact`. The
    `instructions` of each call are counted only if there is a `bound`.
    """

    header: Header
    block: Words
    size: Words
    flags: Words
    any_flags: int
    calls: Calls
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
        return np.flatnonzero(self.flags & flag.value)

    def held(self, rows: Indices) -> Words:
        """The bytes of the blocks that these rows left live."""
        is_inside = self.flags[rows] & Flag.OUTSIDE.value == 0
        held: Words = self.size[rows] * ((self.block[rows] != 0) & is_inside)
        return held


class FastEngine:
    """A machine that runs batches of one guest. `Mode.GUARDED` needs one that is `guarded`."""

    def __init__(self, guest: Guest, driver_image: Image, reach: int, *, guarded: bool) -> None:
        self._process = process = BatchProcess(guest, driver_image, reach, guarded=guarded)
        self._machine, self._control = process.machine, process.control
        self._traps, self._watchdog = Traps(process), Watchdog(process.machine.stop)
        self._traps.stop_at_throws()
        self._bound = guest.bound
        self._stall = max(_STALL, _STALL_PER_INSTRUCTION * (guest.call_budget or 0))
        self._columns, self._scanner = process.columns, Scanner(process.columns)
        self._resets = Resets(process, self._reset_kernel)
        self._machine.on_new_block(self._reach, with_first=False)
        self._registers = self._machine.save()
        self._wipes = self._soiled = False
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

    def _reset_kernel(self) -> None:
        process = self._process
        process.trapped.value = False
        self._traps.restore(self._snapshot.kernel)
        process.heap.map_up_to(self._snapshot.heap_end)

    def _load(self, snapshot: Snapshot) -> None:
        """Whatever ran before, the machine is now exactly as the snapshot has it."""
        process, memory = self._process, self._process.memory
        self._snapshot = snapshot
        process.heap.open(snapshot.conditions)
        self._reset_kernel()
        heap_end, last = snapshot.heap_end, process.heap.span[1]
        near = min(heap_end + CLEAR_LIMIT, last)
        if self._soiled:
            memory.zero(heap_end, near)
            memory.zero(near, last)
        snapshot.restore(memory)
        process.patches.apply()
        self._resets.aim_at(snapshot)
        if snapshot not in self._controls:
            self._controls[snapshot] = self._control_words(snapshot)
        words = self._controls[snapshot]
        self._control[: len(words)] = words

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
            Control.CURSOR_ADDRESS: allocator.cursor or tool + driver.CONTROL + 4 * Control.TOP,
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
        self._reached, self._wipes = {}, bool(self._machine.shift) and quick
        self._resets.begin(shape.starts, wipes=self._wipes)
        self._load(snapshot)
        entry = self._process.driver.symbols["drive_quickly" if quick else "drive_thoroughly"]
        stops = self._drive(entry.address, shape.starts, wanted, deadline)
        for row in stops:
            columns[Column.FLAGS][row] |= Flag.STOPPED.value
        cases = min(self._resets.case + 1, shape.cases)
        calls, any_flags = self._scanner.scan(batch, wanted, snapshot, cases)
        return Log(
            header=snapshot.header,
            block=columns[Column.BLOCK],
            size=columns[Column.SIZE],
            flags=columns[Column.FLAGS],
            any_flags=any_flags,
            calls=calls,
            cases=cases,
            stops=stops,
            intact=columns[Column.ORDER].tobytes() == shape.packed.tobytes(),
            instructions=columns[Column.INSTRUCTIONS],
            bound=self._bound,
        )

    def _drive(self, entry: int, bounds: Indices, wanted: Words, deadline: float) -> dict[int, int]:
        machine, control, resets = self._machine, self._control, self._resets
        cases, capacity = len(bounds) - 1, self._snapshot.header.capacity
        starts: list[int] = [*bounds.tolist(), len(wanted)]
        stops: dict[int, int] = {}
        hangs, retried, heap_end = 0, -1, self._process.heap.span[1]

        def progress() -> tuple[Hashable, float]:
            if time.time() > deadline:
                return "late", 0.0
            case = min(max(resets.case, 0), cases)
            sizes = wanted[starts[case] : starts[case + 1]]
            largest = int(sizes[sizes <= capacity].max(initial=0))
            return (case, control[_INDEX]), self._stall + _STALL_PER_BYTE * largest

        with self._watchdog.watching(progress) as stalled:
            while resets.case < cases and hangs < _HANG_LIMIT:
                machine.restore(self._snapshot.registers or self._registers)
                C.prepare_call(machine, [], self._snapshot.stack_top)
                self._traps.reset()
                stalled.clear()
                stop, case = machine.run(entry), resets.case
                self._soiled = case != cases or bool(machine.heap_written) or not self._wipes
                if case == cases:
                    break
                late = time.time() > deadline
                if stalled.is_set() and (late or retried != case):
                    # The host may have been busy. Only a case that stalls twice is a suspect.
                    retried = case
                    resets.go_back_to(case)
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
