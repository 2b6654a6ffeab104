"""Finding the live blocks that nothing points to. Any aligned word may be a pointer."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from brklab._checks.judge import Judge
from brklab._checks.rules.leaks import leaks
from brklab._machine.memory import BadAddress
from brklab._process.process import Process
from brklab._program.c_tracer import CTracer
from brklab._words import MIB, WORD_MAX, Ranges

_Words = NDArray[np.int64]
_ROOT = -1


def _words(data: bytes) -> _Words:
    return np.frombuffer(data[len(data) % 4 :], "<u4").astype(np.int64)


def _pairs(holders: _Words, targets: _Words) -> _Words:
    """As two rows, with each pair once, and without those that have no target."""
    keys = np.unique(holders[targets >= 0] << 32 | targets[targets >= 0])
    return np.stack([keys >> 32, keys & WORD_MAX])


def _reached(holders: _Words, targets: _Words, blocks: int) -> NDArray[np.bool_]:
    order = np.argsort(holders)
    firsts = np.searchsorted(holders[order], np.arange(_ROOT, blocks + 1)).tolist()
    targets, reached, waiting = targets[order], bytearray(blocks), [_ROOT]
    while waiting:
        row = waiting.pop() - _ROOT
        for target in targets[firsts[row] : firsts[row + 1]].tolist():
            if not reached[target]:
                reached[target] = True
                waiting.append(target)
    return np.frombuffer(reached, np.bool_)


class LeakScan:
    """The roots are the stacks, the registers, and all writable memory that is not the heap's.

    A stack is read where `exit` is called, since later frames take in stale pointers.
    """

    def __init__(self, process: Process, tracer: CTracer, judge: Judge, heap: Ranges) -> None:
        self._process, self._tracer, self._judge, self._heap = process, tracer, judge, heap
        self._at_exit: _Words | None = None
        if symbol := process.image.function("exit"):
            process.machine.on_entry(symbol.address, self._exiting)

    def _exiting(self) -> None:
        self._at_exit = self._cpu_words(self._process.image.target.registers.kept)

    def _cpu_words(self, registers: Iterable[str]) -> _Words:
        machine, layout = self._process.machine, self._process.layout
        in_use = layout.stack_top - machine.sp if layout.stack_bottom <= machine.sp else 0
        stack = machine.memory.read(machine.sp, in_use) if in_use > 0 else b""
        return np.append(_words(stack), [machine.sp, *map(machine.register, registers)])

    def report(self, other_stacks: Iterable[bytes], *, was_stopped: bool) -> None:
        """A program that `was_stopped` may have a pointer in any register, or in an open call."""
        blocks = sorted(self._judge.heap.blocks, key=lambda block: (block.start, block.size))
        if not blocks:
            return
        registers = self._process.image.target.registers
        cpu = self._at_exit
        if cpu is None:
            cpu = self._cpu_words(registers.dwarf if was_stopped else registers.kept)
        in_calls = [opened.pointer for opened in self._tracer.open.values()]
        self._starts = np.array([block.start for block in blocks], np.int64)
        self._ends = self._starts + [max(block.size, 1) for block in blocks]
        words = np.concatenate([cpu, np.array(in_calls, np.int64), *map(_words, other_stacks)])
        roots = self._block_at(words)
        holders, targets = np.hstack([_pairs(np.full_like(roots, _ROOT), roots), *self._pointers()])
        is_lost = ~_reached(holders, targets, len(blocks))
        pointed_to = targets[is_lost[targets] & (holders != targets)].tolist()
        lost = [blocks[index] for index in np.flatnonzero(is_lost).tolist()]
        for leak in leaks(lost, {blocks[index] for index in pointed_to}):
            self._judge.report(leak)

    def _block_at(self, addresses: _Words) -> _Words:
        """The index of the block that holds each address, or -1."""
        index = np.searchsorted(self._starts, addresses, side="right") - 1
        return np.where((index >= 0) & (addresses < self._ends[index]), index, -1)

    def _pointers(self) -> Iterator[_Words]:
        """For each pointer into a block: the block that holds it or `_ROOT`, and its target."""
        process, heap = self._process, self._heap
        edges = np.array([edge for span in heap for edge in span], np.int64)
        for low, high in process.writable_spans():
            for start in range(low, high, MIB):
                try:
                    words = _words(process.memory.read(start, min(MIB, high - start)))
                except BadAddress:
                    continue
                [places] = np.nonzero((words >= self._starts[0]) & (words < self._ends.max()))
                targets, places = self._block_at(words[places]), start + 4 * places
                holders = self._block_at(places)
                outside = np.searchsorted(edges, places, side="right") % 2 == 0
                counts = (holders >= 0) | outside
                yield _pairs(holders[counts], targets[counts])
