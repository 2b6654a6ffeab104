"""What watches a session: fills, memory hooks, the cursor, and tracers that look for a line."""

from collections.abc import Callable, Sequence
from typing import Any, Literal

from msgspec import Struct

from brklab._checks.heap import HeapState
from brklab._process.locks import Locks
from brklab._process.process import Process
from brklab._trace.blocks import Block
from brklab._trace.events import Call, Damage

CallerRole = Literal["first", "second"] | None


class Attempt(Struct, gc=False):
    """The call that a session is making. `old` is the block passed in.

    `call` gains its result on return. Observers add to `damage`, which the judge is then told.
    Where one call interrupts another, each has its `role`.
    """

    call: Call
    old: Block | None
    top_before: int
    locks: Locks
    role: CallerRole = None
    damage: list[Damage] = []


class Observer:
    """Something that follows one run. Each method does nothing until a subclass needs it to."""

    def begin(self, process: Process, heap: HeapState) -> None:
        """The allocator is ready for its first call."""

    def before_call(self, attempt: Attempt) -> None:
        """The call's first instruction is about to run; or it was interrupted, and now goes on."""

    def after_call(self, attempt: Attempt) -> None:
        """The call has returned or died, and no other guest code has run."""

    def before_verdict(self, attempt: Attempt) -> None:
        """The allocator has also been asked about the block, and the judge comes next."""

    def block_began(self, block: Block) -> None:
        """The judge has found the block well placed, so that its bytes may be used."""

    def block_ended(self, block: Block) -> None:
        """The block was freed or replaced, or the kernel took its memory."""


class Observers:
    """Several, in order. Each list has one method of those that do something in it."""

    def __init__(self, observers: Sequence[Observer]) -> None:
        def methods(name: str) -> list[Callable[[Any], None]]:
            idle = getattr(Observer, name)
            return [getattr(o, name) for o in observers if getattr(type(o), name) is not idle]

        self.before_call, self.after_call = methods("before_call"), methods("after_call")
        self.before_verdict = methods("before_verdict")
        self.block_began, self.block_ended = methods("block_began"), methods("block_ended")
