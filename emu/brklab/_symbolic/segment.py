"""The break along one path, as `_kernel/segment.py` has it for known numbers."""

from brklab._symbolic.contents import Contents
from brklab._symbolic.path import Path
from brklab._symbolic.snapshot import Snapshot
from brklab._symbolic.terms import (
    Value,
    add,
    and_,
    any_of,
    eq,
    lt,
    rounded_up,
    shr,
    sub,
)
from brklab._words import PAGE, WORD_MAX


class Segment:
    """If `refuse_next` holds, the next growth fails. The break is never below `least`.

    `requests` has each address that the break was asked to move to, and `falls` each that it
    moved down to.
    """

    def __init__(self, snapshot: Snapshot, path: Path, contents: Contents, refuse: Value) -> None:
        self._path, self._contents, self._moving = path, contents, snapshot.moving
        self.known, self.refuse_next = snapshot.process.segment, refuse
        self.top: Value = self.known.top
        self.least, self.refusals = self.known.top, 0
        self.requests: list[Value] = []
        self.falls: list[Value] = []

    @property
    def mapped_end(self) -> Value:
        return rounded_up(self.top, PAGE)

    def plan9_brk(self, address: Value) -> Value:
        decide, known = self._path.decide, self.known
        self.requests.append(address)
        if decide(eq(address, 0)):
            return known.base
        if decide(lt(address, known.data_base)):
            return self.refuse(WORD_MAX)
        if decide(lt(new := rounded_up(address, PAGE), known.base)):
            new = known.base
        if known.shared and decide(lt(new, self.top)):
            return self.refuse(WORD_MAX)
        return 0 if self._move(new) else WORD_MAX

    def sbrk(self, increment: Value) -> Value:
        old, new = self.top, add(self.top, increment)
        if increment == 0:
            return old
        self.requests.append(new)
        if self._path.decide(shr(increment, 31)):
            if self._path.decide(lt(sub(old, self.known.start), sub(0, increment))):
                return self.refuse(WORD_MAX)
        elif self._path.decide(lt(new, old)):
            return self.refuse(WORD_MAX)
        return old if self._move(new) else WORD_MAX

    def linux_brk(self, address: Value) -> Value:
        if not self._path.decide(eq(address, 0)):
            self.requests.append(address)
            if self._path.decide(lt(address, self.known.start)):
                return self.refuse(self.top)
            self._move(address)
        return self.top

    def refuse(self, answer: Value) -> Value:
        self.refusals += 1
        return answer

    def _move(self, new: Value) -> bool:
        if self._path.decide(lt(self.top, new)):
            too_high = lt(self.known.highest, new)
            if self._path.decide(any_of(too_high, self.refuse_next)):
                self.refuse_next = and_(self.refuse_next, too_high)
                self.refusals += 1
                return False
            self.refuse_next = 0
        self.set_top(new)
        return True

    def set_top(self, new: Value) -> None:
        if self._path.decide(lt(new, self.top)):
            self.falls.append(new)
            self.least = min(self.least, new if isinstance(new, int) else self.known.base)
            kept = rounded_up(new, PAGE)
            if self._moving[1] and self._path.decide(lt(kept, self.mapped_end)):
                self._contents.add("fill", kept, sub(self.mapped_end, kept), 0, self._moving)
        self.top = new
