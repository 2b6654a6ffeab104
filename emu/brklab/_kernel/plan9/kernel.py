"""The kernel proper: it takes traps, and sees a proc back out to user code.

A call that blocks is made again, from the start, when its proc is next on the CPU. So a call
only ever touches the memory of the proc that made it, whose stack is then in place.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal, Protocol

from msgspec import Struct

from brklab._kernel.plan9 import errors
from brklab._kernel.plan9.calls import Calls
from brklab._kernel.plan9.clock import Clock
from brklab._kernel.plan9.console import standard_files
from brklab._kernel.plan9.devices import dev_directory, proc_directory
from brklab._kernel.plan9.errors import Blocked, Error, Unsupported
from brklab._kernel.plan9.file_calls import FileCalls
from brklab._kernel.plan9.files import encode
from brklab._kernel.plan9.limits import LimitReached
from brklab._kernel.plan9.loopback import Loopback
from brklab._kernel.plan9.memory_files import Disk
from brklab._kernel.plan9.namespace import Namespace
from brklab._kernel.plan9.notes import Notes
from brklab._kernel.plan9.pipes import ClosedPipe
from brklab._kernel.plan9.proc_calls import Death, ProcCalls
from brklab._kernel.plan9.procs import FIRST_PID, Note, Procs, Wait
from brklab._kernel.plan9.scheduler import CALL_COST, Scheduler
from brklab._kernel.plan9.ticks import Ticker
from brklab._kernel.plan9.user import InvalidAddress, UserMemory
from brklab._kernel.segment import Move
from brklab._machine.cpu import Stop
from brklab._machine.exclusives import Exclusives
from brklab._machine.timeshared import TimesharedMachine

_NAMED_CALLS = 20


class Surroundings(Protocol):
    """What the user chose for the guest to see."""

    @property
    def environment(self) -> Mapping[str, str]: ...
    @property
    def stdin(self) -> BinaryIO: ...
    @property
    def stdout(self) -> BinaryIO: ...
    @property
    def stderr(self) -> BinaryIO: ...
    @property
    def cpus(self) -> int: ...
    @property
    def seed(self) -> int: ...
    @property
    def directory(self) -> Path | None: ...
    @property
    def writable(self) -> bool: ...


class Ending(Struct, frozen=True):
    """Why a run ended. `text` is the first proc's exit status, or names the limit.

    After a crash, the proc is still on the CPU, and `cause` is that of the note that killed it.
    `stopped` is a hook's doing.
    """

    reason: Literal["exit", "crash", "deadlock", "budget", "limit", "stopped"]
    text: str = ""
    cause: Stop | int | None = None


class Kernel:
    """`unsupported` names the calls that were refused for that reason, each once.

    `on_fault` hears of each stray access or CPU exception, before the program's own handler does.
    """

    def __init__(
        self,
        machine: TimesharedMachine,
        program: bytes,
        given: Surroundings,
        move_break: Callable[[int, bool], Move],
    ) -> None:
        self._machine = machine
        self._user = user = UserMemory(machine)
        self._clock = clock = Clock(given.seed)
        disk = Disk(clock)
        self.namespace = namespace = Namespace(disk, given.environment)
        start = (
            namespace.grant(given.directory, writable=given.writable) if given.directory else "/"
        )
        self.procs = procs = Procs(machine, start)
        self.scheduler = scheduler = Scheduler(machine, procs, clock, given.cpus, given.seed)
        self.notes = notes = Notes(machine, user, scheduler)
        standard = standard_files(machine, given.stdin, given.stdout, given.stderr)
        namespace.mount("/dev", dev_directory(standard[0], clock, procs, given.cpus, given.seed))
        namespace.mount("/net", Loopback(disk, scheduler.wake).directory())
        namespace.mount("/proc", proc_directory(procs, notes, program))
        self._files = FileCalls(user, procs, scheduler, disk, namespace, standard)
        self.ticker = Ticker(machine, procs, scheduler, notes)
        self._calls = Calls(
            self._files, ProcCalls(user, procs, scheduler, notes, clock, move_break), self.ticker
        )
        self._exclusives = Exclusives(machine)
        scheduler.holds.append(self._exclusives.inside)
        self._status: str | None = None
        self._ending: Ending | None = None
        self.unsupported: dict[str, None] = {}
        self.on_fault: Callable[[Stop | int], None] = lambda _cause: None
        machine.on_trap(self._trap)
        machine.on_counter(clock.cycles)

    def run(self, entry: int, arguments: Sequence[str], budget: int) -> Ending:
        self.procs.start(entry, [encode(argument) for argument in arguments])
        try:
            while self._ending is None and (left := budget - self.scheduler.spent) > 0:
                self._after_slice(self.scheduler.run_slice(left))
            return self._ending or Ending("budget")
        except LimitReached as limit:
            return Ending("limit", str(limit))
        finally:
            self._files.descriptors.close_all()

    def _end(self, ending: Ending) -> None:
        self._ending = ending
        self._machine.stop()

    def _after_slice(self, stop: Stop) -> None:
        machine = self._machine
        if stop.reason == "stopped":
            self._ending = self._ending or Ending("stopped")
        elif stop.reason in ("memory", "invalid"):
            mendable = stop.reason == "invalid" and machine.abi.rewrite_exclusives
            if not (mendable and self._exclusives.rewrite(stop.pc)):
                self._fault(stop)
        else:
            machine.tune_tlb()
            self._leave(preempt=self.scheduler.should_preempt())

    def _trap(self, number: int) -> None:
        if number != self._machine.target.traps.plan9:
            self._fault(number)
            return
        self.scheduler.charge(CALL_COST)
        self._attempt(partial(self._call, self._machine.result))
        self._leave(preempt=self.scheduler.should_preempt(at_call=True))

    def _call(self, number: int) -> int | None:
        serve, words = self._calls[number]
        return serve(*self._user.words(self._machine.sp + 4, words))

    def _attempt(self, call: Callable[[], int | None], earlier: Wait | None = None) -> None:
        """Make a system call for the current proc, which may leave it blocked or dead."""
        proc = self.procs.current
        try:
            result = call()
        except Blocked as blocked:
            if earlier is None:
                deadline = self.scheduler.deadline(blocked.milliseconds)
            elif proc.notes:
                self._fail(Error(errors.INTERRUPTED))
                return
            elif (deadline := earlier.deadline) is not None and deadline <= self._clock.now:
                self._machine.set_result(0)
                return
            proc.wait = Wait(call, blocked.channel, deadline)
            self.scheduler.block(proc)
        except Error as error:
            self._fail(error)
        except Death as death:
            self._die(death.note)
        else:
            if result is not None:
                self._machine.set_result(result)

    def _fail(self, error: Error) -> None:
        proc = self.procs.current
        proc.error = encode(str(error))
        self._machine.set_result(-1)
        if isinstance(error, Unsupported) and len(self.unsupported) < _NAMED_CALLS:
            self.unsupported[error.call] = None
        elif isinstance(error, ClosedPipe):
            self.notes.post(proc, b"sys: write on closed pipe")
        elif isinstance(error, InvalidAddress):
            stop = Stop("memory", self._machine.pc, error.address)
            self._take_fault(Note(b"sys: bad address in syscall", stop))

    def _fault(self, cause: Stop | int) -> None:
        self.on_fault(cause)
        self._take_fault(self.notes.of_fault(cause))
        self._leave(preempt=False)

    def _take_fault(self, note: Note) -> None:
        """A fault cannot wait: in a handler, it kills."""
        if self.procs.current.handling:
            self._die(note)
        else:
            self.procs.current.notes.appendleft(note)

    def _die(self, note: Note) -> None:
        text = note.text.decode(errors="replace")
        if note.cause is not None:
            self._end(Ending("crash", text, note.cause))
            return
        pid = self.procs.current.pid
        del self.procs.living[pid]
        if pid == FIRST_PID:
            self._status = text

    def _leave(self, *, preempt: bool) -> None:
        """Leave the kernel with a proc on the CPU that can run, or else end the run."""
        procs = self.procs
        while self._ending is None:
            proc = procs.current
            if proc.wait is None and proc.pid in procs.living:
                if preempt:
                    self.scheduler.requeue()
                elif not proc.notes or proc.handling or self._exclusives.inside():
                    return
                else:
                    self._notify(proc.notes.popleft())
                    continue
            preempt = False
            if not self.scheduler.switch():
                # Procs that still wait when the first has exited do not hold up a Plan 9 shell.
                exited = self._status is not None
                self._end(Ending("exit" if exited else "deadlock", self._status or ""))
            elif wait := procs.current.wait:
                procs.current.wait = None
                self._attempt(wait.retry, wait)

    def _notify(self, note: Note) -> None:
        proc = self.procs.current
        if proc.handler:
            with suppress(InvalidAddress):
                self.notes.deliver(proc, note)
                return
        self._die(note)
