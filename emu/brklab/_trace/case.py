"""The conditions that calls are made under. A case stores them beside its steps."""

from msgspec import Struct

from brklab._trace.events import Sharing


class Conditions(Struct, frozen=True):
    """`limit` bounds the break's growth, or is the size of a pool. None is the kernel's cap.

    `offset` starts a modelled sbrk that many bytes late, as after a `.bss` of odd size.
    """

    segment: Sharing = "private"
    limit: int | None = None
    offset: int = 0
