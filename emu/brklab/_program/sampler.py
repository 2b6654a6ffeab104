"""What a run records for profiles: CPU samples, a guest's own ticks, and when it wrote."""

from collections import Counter
from collections.abc import Callable
from typing import BinaryIO, cast

from msgspec.structs import replace

from brklab._kernel.timer import Runner, Timer
from brklab._process.process import Process
from brklab._program.launch import Launch
from brklab._trace.events import Output, Samples, Ticks

PERIOD, GO_PERIOD = 487, 6421
"""Primes, and far from dividing a time slice, so that samples keep step with no loop or turn."""
_STACKS_HELD = 50_000
_HEADINGS = b"heap profile:", b"heap_v2/"


class Sampler:
    """Equal samples are counted, and become one event. With no `period`, only ticks are noted."""

    def __init__(self, process: Process, period: int | None) -> None:
        self._process, self._period = process, period
        self._callers = process.stacks.sampled_addresses
        self._counts = Counter[tuple[int, int, int | None, int, tuple[int, ...]]]()

    def around(self, runner: Runner) -> Runner:
        """A runner that does the same, and takes samples."""
        if (period := self._period) is None:
            return runner
        return Timer(self._process.machine, runner, period, lambda: self.take(period)).run

    def take(self, period: int, receiver: int | None = None) -> None:
        """Sample the stopped CPU; for a guest's own tick, if there is a `receiver`."""
        process = self._process
        pc = process.machine.pc
        self._counts[process.pid, period, receiver, pc, tuple(self._callers(pc))] += 1
        if len(self._counts) >= _STACKS_HELD:
            self.flush()

    def flush(self) -> None:
        image, emit = self._process.image, self._process.emit
        for (pid, period, receiver, pc, callers), count in self._counts.items():
            stack = image.sites(pc) + image.call_sites(callers)
            if receiver is None:
                emit(Samples(pid, count, period, stack))
            else:
                emit(Ticks(pid, count, period, stack, receiver))
        self._counts.clear()


class OutputWatch:
    """Marks the places among a guest's calls at which it may have written its own heap profile."""

    def __init__(self, process: Process, calls: Callable[[], int]) -> None:
        self._process, self._calls, self._calls_seen = process, calls, 0

    def around(self, launch: Launch) -> Launch:
        stdout, stderr = (cast(BinaryIO, _Tap(s, self)) for s in (launch.stdout, launch.stderr))
        return replace(launch, stdout=stdout, stderr=stderr)

    def wrote(self, data: bytes) -> None:
        heading = any(text in data for text in _HEADINGS)
        if heading or self._calls() > self._calls_seen:
            self._process.emit(Output(heading, buffered=self._process.image.system != "plan9"))
            self._calls_seen = self._calls()


class _Tap:
    """As much of a stream as the kernels use."""

    def __init__(self, stream: BinaryIO, watch: OutputWatch) -> None:
        self._stream, self._watch = stream, watch
        self.flush = stream.flush

    def write(self, data: bytes | memoryview) -> int:
        self._watch.wrote(bytes(data))
        return self._stream.write(data)
