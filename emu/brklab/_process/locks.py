"""The model of a guest's locks: who holds each one, who must wait, and what a call left held."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from brklab._allocator.model import Lock, LockFunction
from brklab._machine.convention import C, return_point
from brklab._process.process import Process
from brklab._trace.events import Fault, Stack

_TYPE_WORDS = 4
"""A mutex's type is among its first words, which are all zero for the default one."""

LockName = tuple[int, int]
"""Which of the allocator's locks, and for one that goes `by_pointer`, which object."""


class Hold(NamedTuple):
    """`owner` holds a lock `depth` times over, and first took it just before `returned_to`."""

    owner: int
    depth: int
    function: str
    returned_to: int


class Locks:
    """The hooks on one process's lock functions.

    `caller` says who is running: 0, or 1 for a second caller. One that meets the other's lock is
    stopped, and tries again when it goes on. If calls are `judged`, a misuse goes to `die`. `uses`
    lists each lock that was asked for, and `busy` says that a try failed.
    """

    def __init__(self, process: Process, die: Callable[[Fault], None]) -> None:
        self._process, self._machine, self._die = process, process.machine, die
        self._locks = process.allocator.locks
        self.held: dict[LockName, Hold] = {}
        self.uses: list[LockName] | None = None
        self.caller = 0
        self.judged = self.busy = False
        for index, lock in enumerate(self._locks):
            for function in lock.functions:
                self._machine.on_code(function.address, partial(self._use, index, lock, function))

    def reset(self) -> None:
        """Nothing is held, and interrupts are open."""
        self.held, self.caller, self.busy = {}, 0, False
        self._machine.unmask()

    @property
    def excludes_others(self) -> bool:
        """Whether no other caller could run now."""
        for index, _ in self.held:
            if self._locks[index].stops_others:
                return True
        return bool(self._machine.mask)

    @property
    def is_guarded(self) -> bool:
        """Whether the running caller holds any lock."""
        return any(self._own()) or bool(self._machine.mask)

    def _own(self) -> Iterator[Hold]:
        return (hold for hold in self.held.values() if hold.owner == self.caller)

    def _use(self, index: int, lock: Lock, function: LockFunction) -> None:
        name = index, lock.convention.argument(self._machine, 0) if lock.by_pointer else 0
        if function.use == "unlock":
            self._release(name, lock, function)
        elif not self._take(name, lock, function):
            return
        if function.code == "replaced":
            C.return_now(self._machine, function.result)

    def _take(self, name: LockName, lock: Lock, function: LockFunction) -> bool:
        hold, machine = self.held.get(name), self._machine
        if self.uses is not None:
            self.uses.append(name)
        if hold is None:
            returns_to = return_point(machine)[0] if self.judged else 0
            self.held[name] = Hold(self.caller, 1, function.name, returns_to)
        elif hold.owner == self.caller and self._nests(name, lock):
            self.held[name] = hold._replace(depth=hold.depth + (lock.kind != "mask"))
        elif function.use == "try_lock":
            self.busy = True
            C.return_now(machine, lock.busy)
            return False
        elif hold.owner != self.caller:
            machine.stop()
            return False
        else:
            message = f"{function.name} takes a lock that is already held, and so waits for ever"
            self._misuse(lock, message, self._taken(hold))
        return True

    def _nests(self, name: LockName, lock: Lock) -> bool:
        words = (self._machine.peek(name[1] + 4 * word) for word in range(_TYPE_WORDS))
        return lock.kind != "mutex" or (lock.typed and any(words))

    def _release(self, name: LockName, lock: Lock, function: LockFunction) -> None:
        hold = self.held.get(name)
        if hold is None or hold.owner != self.caller:
            if lock.kind != "mask":
                self._misuse(lock, f"{function.name} releases a lock that is not held")
        elif hold.depth > 1:
            self.held[name] = hold._replace(depth=hold.depth - 1)
        else:
            del self.held[name]

    def _misuse(self, lock: Lock, message: str, *related: tuple[str, Stack]) -> None:
        if self.judged and not lock.checks_itself:
            step, stack = self._process.step, self._process.stacks.callers()
            self._die(Fault(step, "lock-balance", message, stack, related=related))

    def _taken(self, hold: Hold) -> tuple[str, Stack]:
        return f"{hold.function} took it", self._process.image.call_sites([hold.returned_to])

    def settle(self, name: str, address: int) -> Fault | None:
        """When the function at `address` has returned: what it left held, which is then let go."""
        hold, mask = next(self._own(), None) if self.held else None, self._machine.mask
        if not (hold or mask):
            return None
        self.held = {key: each for key, each in self.held.items() if each.owner != self.caller}
        self._machine.unmask()
        if not self.judged or self._process.allocator.go:
            return None
        left = "a lock still held" if hold else f"interrupts masked by {mask}"
        return Fault(
            self._process.step,
            "lock-balance",
            f"{name} returned with {left}",
            (self._process.image.entry_site(address),),
            related=(self._taken(hold),) if hold else (),
        )
