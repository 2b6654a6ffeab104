"""Notes, which are Plan 9's signals.

A note waits until its proc next leaves the kernel. The proc's registers, as a Ureg, and the text
are then pushed on its stack and its handler is called. `noted` resumes from that Ureg.
"""

from collections.abc import Callable

from brklab._kernel.plan9.procs import Note, Proc
from brklab._kernel.plan9.scheduler import Scheduler
from brklab._kernel.plan9.user import ERROR_SIZE, UserMemory
from brklab._machine.cpu import Stop
from brklab._machine.timeshared import TimesharedMachine

_QUEUE = 5


class Notes:
    def __init__(self, machine: TimesharedMachine, user: UserMemory, scheduler: Scheduler) -> None:
        self._machine, self._user, self._scheduler = machine, user, scheduler
        self._abi = machine.abi
        self._faultless = machine.save()
        self.on_finish: Callable[[], None] = lambda: None

    def post(self, proc: Proc, text: bytes) -> bool:
        """Queue a note and interrupt a blocked call. False if the queue is full."""
        if len(proc.notes) >= _QUEUE:
            return False
        proc.notes.append(Note(text[: ERROR_SIZE - 1]))
        self._scheduler.rouse(proc)
        return True

    def of_fault(self, cause: Stop | int) -> Note:
        if isinstance(cause, int):
            what = self._machine.target.traps.faults.get(cause, f"exception {cause}")
        elif cause.reason == "memory":
            access = "write" if cause.access == "write" else "read"
            what = f"fault {access} {self._abi.fault_address}={cause.address:#x}"
        else:
            what = "invalid opcode"
        return Note(f"sys: trap: {what} pc={self._machine.pc:#x}".encode(), cause)

    def deliver(self, proc: Proc, note: Note) -> None:
        """Call the current proc's handler with the Ureg and the text, in both conventions."""
        machine, registers = self._machine, self._machine.target.registers
        words = [machine.register(name) if name else 0 for name in self._abi.ureg]
        ureg = machine.sp - 4 * len(words) & -8
        text = ureg - ERROR_SIZE
        sp = (text - 12 & -16) - (0 if registers.link else 4)
        self._user.set_words(sp, 0, ureg, text)
        self._user.set_string(text, ERROR_SIZE, note.text)
        self._user.set_words(ureg, *words)
        if isinstance(note.cause, int):
            # An x86 that has had one exception takes the next for a double fault.
            machine.restore(self._faultless)
            self._load(tuple(words))
        proc.handling, proc.ureg = note, ureg
        for name, value in zip(registers.arguments, (ureg, text), strict=False):
            machine.set_register(name, value)
        machine.set_register(registers.sp, sp)
        machine.set_register(registers.pc, proc.handler)

    def finish(self, proc: Proc) -> None:
        """Go back to where the current proc's Ureg says."""
        self._load(self._user.words(proc.ureg, len(self._abi.ureg)))
        proc.handling = None
        self.on_finish()

    def _load(self, words: tuple[int, ...]) -> None:
        machine, abi, pc = self._machine, self._abi, self._machine.target.registers.pc
        values = dict(zip(abi.ureg, words, strict=True))
        kept = machine.register(abi.flags) & ~abi.user_flags
        values[abi.flags] = kept | values[abi.flags] & abi.user_flags
        for name, value in values.items():
            if name and name != pc:
                machine.set_register(name, value)
        machine.set_register(pc, values[pc] | machine.in_thumb)
