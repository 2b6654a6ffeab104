"""When the guest stops for gdb, and how it goes on.

A stop is a hook that blocks while gdb is served. The run never ends for it, so no engine or kernel
knows of it and no budget changes. Python is called for every instruction only while gdb steps, and
for the first instruction after a stop.
"""

import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress

from brklab._debugger.commands import Commands
from brklab._debugger.connection import HOST, Connection, Disconnected
from brklab._debugger.points import Points
from brklab._debugger.state import GuestState
from brklab._process.process import Process
from brklab._trace.events import Event, Exit, Flagged
from brklab._words import WORD_MAX

# Stop replies, by gdb's numbers for SIGINT, SIGTRAP, SIGABRT and SIGSEGV. A finding is no SIGTRAP,
# because gdb would take that for the end of one of its own steps, and go on.
_INTERRUPTED, _TRAPPED, _FINDING, _CRASHED = "T02", "T05", "T06", "T0b"
_AT_BREAKPOINT = f"{_TRAPPED}swbreak:;"
_KILLED = b"X09"


def _announce(line: str) -> None:
    """What the user must know of gdb goes to standard error, however quiet the command."""
    with suppress(OSError):
        print(line, file=sys.stderr, flush=True)


class Killed(KeyboardInterrupt):
    """gdb's `kill`, which ends a run as Ctrl-C does."""


class Debugger:
    """One process under one gdb. Once gdb has gone, the guest runs on as it would without it."""

    def __init__(self, process: Process, listener: socket.socket) -> None:
        self._process, self._machine = process, process.machine
        self._listener = listener
        self._state = GuestState(self._machine)
        self._points = Points(self._machine, self._at_breakpoint, self._at_watchpoint)
        self._connection: Connection | None = None
        self._is_over = self._in_run = False
        self._status: str | None = None
        self._ending: KeyboardInterrupt | None = None
        self._stepping_hook: list[int] = []
        self._next_stop = ""
        self._resumed_with: list[int] | None = None
        self._machine.expect_hooks()
        self._machine.around_runs = self._running
        self._stop_at_next_instruction(_TRAPPED)

    def observe(self, event: Event) -> None:
        """A finding stops the guest where it is."""
        if isinstance(event, Flagged):
            self.stop_for(event.check, event.message)
        elif isinstance(event, Exit):
            self._status = event.status
        else:
            self._poll()

    def stop_for(
        self, check: str, message: str, *notes: str, between_instructions: bool = False
    ) -> None:
        """Show a finding in gdb, and wait. Only a code hook is `between_instructions`."""
        if self._connection:
            lines = f"error[{check}]: {message}", *(f"  {note}" for note in notes)
            self._connection.print(*lines)
            reason = _CRASHED if check == "crash" else _FINDING
            self._stop(reason, between_instructions=between_instructions)

    def close(self) -> None:
        """Tell gdb how the guest ended: by its last `Exit`, or else as if killed."""
        if self._connection:
            status = self._status
            if status is None or status.startswith("killed"):
                self._connection.send(_KILLED)
            else:
                number = int(status) if status.isdecimal() and len(status) < 4 else bool(status)
                self._connection.send(b"W%02x" % (number & 0xFF))
        self._let_go()

    def _let_go(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection, self._is_over, self._next_stop = None, True, ""
        self._points.clear()
        self._machine.remove_hooks(self._stepping_hook)

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Runs are short, so the start of each is soon enough to look for gdb's Ctrl-C."""
        self._raise_ending()
        self._poll()
        self._in_run = True
        try:
            yield
        finally:
            self._in_run = False
        self._raise_ending()

    def _raise_ending(self) -> None:
        if ending := self._ending:
            self._ending = None
            raise ending

    def _poll(self) -> None:
        try:
            if self._connection and self._connection.was_interrupted():
                self._stop_at_next_instruction(_INTERRUPTED)
        except Disconnected as why:
            self._run_on(str(why))

    def _run_on(self, why: str) -> None:
        _announce(f"{why}; the guest runs on")
        self._let_go()

    def _stop_at_next_instruction(self, reason: str) -> None:
        """With no reason, it stops only for a breakpoint."""
        self._next_stop = reason
        if not self._stepping_hook:
            hook = self._machine.on_instructions(self._at_instruction, 0, WORD_MAX + 1)
            self._stepping_hook.append(hook)

    def _at_instruction(self, pc: int) -> None:
        """Some stops come before this hook's turn, so it may first see where the guest resumed."""
        resumed_with, self._resumed_with = self._resumed_with, None
        if resumed_with == self._state.registers():
            return
        if self._next_stop:
            self._stop(self._next_stop, between_instructions=True)
        elif pc in self._points.breakpoints:
            self._stop(_AT_BREAKPOINT, between_instructions=True)
        else:
            self._machine.remove_hooks(self._stepping_hook)

    def _at_breakpoint(self) -> None:
        if not self._stepping_hook:
            self._stop(_AT_BREAKPOINT, between_instructions=True)

    def _at_watchpoint(self, detail: str) -> None:
        if self._machine.target.gdb.watch_stops_before:
            self._stop(_TRAPPED + detail)
        else:
            self._stop_at_next_instruction(_TRAPPED + detail)

    def _stop(self, reason: str, *, between_instructions: bool = False) -> None:
        if self._is_over:
            return
        self._state.between_instructions = between_instructions
        try:
            with self._machine.waiting_on_host() if self._in_run else nullcontext():
                self._serve(f"{reason}thread:1;".encode())
        except Disconnected as why:
            self._run_on(str(why))
        except KeyboardInterrupt as interrupt:
            if not (self._in_run or isinstance(interrupt, Killed)):
                raise
            # An exception cannot pass through the emulator, so it is kept until the run is over.
            self._ending = interrupt
            self.close()
            self._machine.stop()
        self._state.resume()
        self._resumed_with = self._state.registers()

    def _serve(self, stop_reply: bytes) -> None:
        if self._connection:
            self._connection.send(stop_reply)
        else:
            self._accept()
        action = self._commands.serve(stop_reply)
        if action == "detach":
            raise Disconnected("gdb detached")
        if action == "kill":
            _announce("gdb killed the guest")
            self._let_go()
            raise Killed
        self._points.place_hooks()
        self._stop_at_next_instruction(_TRAPPED if action == "step" else "")

    def _accept(self) -> None:
        port, target = self._listener.getsockname()[1], self._machine.target.name
        _announce(f"waiting for gdb, on {target}. In another terminal:")
        _announce(f"  gdb-multiarch -ex 'target remote {HOST}:{port}'")
        with self._listener:
            self._connection = Connection(self._listener.accept()[0])
        self._commands = Commands(self._connection, self._process, self._state, self._points)
