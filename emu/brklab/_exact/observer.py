"""What watches a session: fills, memory hooks, the cursor, and tracers that look for a line."""

from typing import Literal

from msgspec import Struct

from brklab._checks.heap import HeapState
from brklab._process.locks import Locks
from brklab._process.process import Process
from brklab._trace.blocks import Block
from brklab._trace.events import Call, Damage


class Attempt(Struct):
    """The call that a session is making. `old` is the block passed in.

    `call` gains its result on return. Observers add to `damage`, which the judge is then told.
    Where one call interrupts another, each has its `role`.
    """

    call: Call
    old: Block | None
    top_before: int
    locks: Locks
    role: Literal["first", "second"] | None = None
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
