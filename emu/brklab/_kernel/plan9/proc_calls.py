"""The system calls on procs, memory and time. Each parameter is one word of the caller's stack.

A call that returns None has set the registers itself.
"""

from collections.abc import Callable

from brklab._kernel.plan9 import errors
from brklab._kernel.plan9.clock import Clock
from brklab._kernel.plan9.errors import Blocked, Error, Unsupported
from brklab._kernel.plan9.notes import Notes
from brklab._kernel.plan9.procs import Note, Procs
from brklab._kernel.plan9.scheduler import Scheduler
from brklab._kernel.plan9.user import ERROR_SIZE, UserMemory
from brklab._kernel.segment import Move
from brklab._words import signed

_RFFDG, _RFPROC, _RFMEM, _RFCFDG = 1 << 2, 1 << 4, 1 << 5, 1 << 12
_NCONT, _NDFLT = 0, 1


class Death(Exception):
    """The current proc ends. Its exit status is the text of `note`."""

    def __init__(self, note: Note) -> None:
        self.note = note


class ProcCalls:
    """`move_break` is told the address, and whether other procs share the segment."""

    def __init__(
        self,
        user: UserMemory,
        procs: Procs,
        scheduler: Scheduler,
        notes: Notes,
        clock: Clock,
        move_break: Callable[[int, bool], Move],
    ) -> None:
        self._user, self._procs, self._scheduler = user, procs, scheduler
        self._notes, self._clock, self._move_break = notes, clock, move_break

    def brk_(self, address: int) -> int:
        move = self._move_break(address, len(self._procs.living) > 1)
        if move.error:
            raise Error(move.error)
        return move.result

    def rfork(self, flags: int) -> int:
        if not flags & _RFPROC:
            if flags & _RFMEM:
                raise Error(errors.BAD_ARGUMENT)
            return 0
        if not flags & _RFMEM:
            raise Unsupported("rfork without RFMEM")
        if flags & (_RFFDG | _RFCFDG):
            raise Unsupported("rfork with a new descriptor table")
        child = self._procs.fork()
        self._scheduler.add(child)
        return child.pid

    def exits(self, status: int) -> None:
        raise Death(Note(self._user.string(status) if status else b""))

    def sleep(self, milliseconds: int) -> int:
        raise Blocked(None, max(signed(milliseconds), 0))

    def nsec(self, address: int) -> int:
        self._user.set_words(address, self._clock.now, self._clock.now >> 32)
        return 0

    def errstr(self, address: int, size: int) -> int:
        if not size:
            raise Error(errors.BAD_ARGUMENT)
        proc, size = self._procs.current, min(size, ERROR_SIZE)
        given = self._user.string(address, size - 1)
        self._user.set_string(address, size, proc.error)
        proc.error = given
        return 0

    def notify(self, handler: int) -> int:
        self._procs.current.handler = handler
        return 0

    def noted(self, how: int) -> None:
        proc = self._procs.current
        if (note := proc.handling) is None:
            raise Death(Note(b"sys: call to noted() when not notified"))
        if how not in (_NCONT, _NDFLT):
            raise Unsupported("noted with NSAVE or NRSTR")
        self._notes.finish(proc)
        if how == _NDFLT:
            raise Death(note)

    def _count(self, address: int) -> int:
        return signed(self._user.words(address, 1)[0])

    def _take(self, address: int) -> bool:
        if (count := self._count(address)) > 0:
            self._user.set_words(address, count - 1)
        return count > 0

    def semacquire(self, address: int, block: int) -> int:
        if (taken := self._take(address)) or not block:
            return int(taken)
        raise Blocked(address)

    def tsemacquire(self, address: int, milliseconds: int) -> int:
        if (taken := self._take(address)) or not milliseconds:
            return int(taken)
        raise Blocked(address, milliseconds)

    def semrelease(self, address: int, amount: int) -> int:
        if signed(amount) < 0:
            raise Error(errors.BAD_ARGUMENT)
        count = self._count(address) + amount
        self._user.set_words(address, count)
        self._scheduler.wake(address)
        return count
