"""Cases: steps, with every condition that they need."""

from msgspec import Struct
from msgspec.structs import replace

from brklab._trace.events import Header, Sharing
from brklab._trace.steps import Step

DIRT = 0xDB
"""Dirty memory is full of this byte. No word of it points at memory."""
FILL_BYTES = range(0xA1, 0xB9)
"""Live blocks are filled with these. None is zero, and no word points into a stack or a heap."""


class Conditions(Struct, frozen=True):
    """The state of the kernel that steps start from. The fields are keys in a stored corpus.

    `limit` bounds the break's growth, or is the size of a pool. None is the kernel's cap.
    `offset` starts a modelled sbrk or a pool that many bytes late, as after a `.bss` of odd size.
    `regions` is how many pools an init call that takes a table of them is given. If `dirty`, memory
    that a board would not have cleared starts out full of `DIRT`.
    """

    segment: Sharing = "private"
    limit: int | None = None
    offset: int = 0
    regions: int = 1
    dirty: bool = False

    @classmethod
    def of(cls, header: Header) -> "Conditions":
        return cls(header.segment, header.limit, header.offset, header.regions, header.dirty)


class Overrides(Struct, frozen=True):
    """The conditions that the user chose. None leaves a case's own."""

    segment: Sharing | None = None
    limit: int | None = None
    base: int | None = None
    own_sbrk: bool | None = None
    max_instructions: int | None = None


class Case(Struct, frozen=True):
    """Steps that can be made again, whether a user wrote them or a search found them.

    One loaded guest serves any `conditions`. `base`, `own_sbrk`, `target`, `max_instructions` and
    `array_size` decide how it is loaded. The last is for a heap whose array a macro sizes.
    `check` is the one that the case is about, and counts even if it is opt-in.
    `origin` names the file that the steps were read from, and `notes` say what was odd there.
    `start` is where the heap began in a log or a trace. If an interruption `may_move`, it is tried
    everywhere else when its own place has no point.
    """

    steps: tuple[Step, ...] = ()
    conditions: Conditions = Conditions()
    base: int | None = None
    own_sbrk: bool = False
    target: str | None = None
    check: str | None = None
    origin: str = "a case"
    start: int | None = None
    notes: tuple[str, ...] = ()
    may_move: bool = True
    max_instructions: int | None = None
    array_size: int | None = None

    def under(self, user: Overrides) -> "Case":
        """The user's options win over the case's own."""
        segment, limit = user.segment or self.conditions.segment, self.conditions.limit
        return replace(
            self,
            conditions=replace(
                self.conditions, segment=segment, limit=limit if user.limit is None else user.limit
            ),
            base=self.base if user.base is None else user.base,
            own_sbrk=self.own_sbrk if user.own_sbrk is None else user.own_sbrk,
            array_size=self.array_size if user.limit is None else user.limit,
            max_instructions=user.max_instructions or self.max_instructions,
        )
