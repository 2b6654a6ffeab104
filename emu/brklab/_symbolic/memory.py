"""The guest's memory along one path, with the rules that each access must keep."""

from brklab._checks.rules.placement import SHARED_TAIL
from brklab._machine.memory import EXECUTE, READ, WRITE
from brklab._symbolic.contents import Contents, narrowed
from brklab._symbolic.effort import Effort
from brklab._symbolic.mappings import Mappings, Span, covers
from brklab._symbolic.path import Broken, Path
from brklab._symbolic.segment import Segment
from brklab._symbolic.snapshot import ANYWHERE, Bounds, Snapshot
from brklab._symbolic.terms import Value, and_, any_of, eq, inside, le, lt, meets, not_, sub

_VALUE_SIZES = 1, 2, 4, 8, 16
"""A copy of so few bytes, as of a header that may be misaligned, is a load and a store."""


class Memory:
    """An access to the `new` block, which an earlier call of this path gave, ends the path.

    `written` has the guest's own stores, without the kernel's.
    """

    def __init__(self, snapshot: Snapshot, path: Path, effort: Effort, refuse: Value) -> None:
        self.snapshot, self.path, self.effort = snapshot, path, effort
        self.contents = Contents(snapshot, path, effort)
        self.segment = Segment(snapshot, path, self.contents, refuse)
        self.mappings = Mappings(snapshot, path, self.contents)
        self.new: tuple[Value, Value] | None = None
        self.written: list[tuple[Value, Value, Bounds]] = []

    def holds_code(self, address: int) -> bool:
        return self.snapshot.process.memory.allows(address, 1, EXECUTE)

    def load(self, address: Value, size: int) -> Value:
        return self.contents.load(address, size, self._checked(address, size, READ))

    def peek(self, address: Value, size: int = 4) -> Value:
        """For brklab's own looks, which no rule binds."""
        return self.contents.load(address, size, ANYWHERE)

    def store(self, address: Value, size: int, value: Value) -> None:
        # A misaligned store gets a path of its own, so that the exact engine sees one.
        self.path.decide(eq(and_(address, min(size, 4) - 1), 0))
        self.contents.add("value", address, size, value, self._checked(address, size, WRITE))

    def fill(self, address: Value, size: Value, byte: Value) -> None:
        if not self.path.decide(eq(size, 0)):
            self.contents.add("fill", address, size, byte, self._checked(address, size, WRITE))

    def copy(self, address: Value, size: Value, source: Value) -> None:
        if self.path.decide(eq(size, 0)):
            return
        read, written = self._checked(source, size, READ), self._checked(address, size, WRITE)
        if isinstance(size, int) and size in _VALUE_SIZES:
            self.contents.add(
                "value", address, size, self.contents.load(source, size, read), written
            )
        else:
            self.contents.add("copy", address, size, source, written, read)

    def _checked(self, address: Value, size: Value, right: int) -> Bounds:
        """Bounds for an access, which is sure to be to memory that the guest may use."""
        path, snapshot = self.path, self.snapshot
        bounds = snapshot.gap_at(path.value(address), path.value(size), right)
        if not (bounds and self._is_within(address, size, bounds, right)):
            bounds = ANYWHERE
            self._check_everywhere(address, size, right)
        bounds = narrowed(bounds, address, size)
        layout = snapshot.process.layout
        if self.new and not layout.stack_bottom <= bounds[0] < layout.stack_top:
            path.demand(not_(meets(address, size, *self.new)), "corruption")
        if right == WRITE:
            self.written.append((address, size, bounds))
        return bounds

    def _is_within(self, address: Value, size: Value, gap: Bounds, right: int) -> bool:
        """Part of a gap may lie above the break, or where nothing is mapped."""
        path, snapshot, segment = self.path, self.snapshot, self.segment
        if gap[0] in range(*snapshot.mappings):
            is_there = covers(path, self.mappings.allowing(right), address, size)
            return is_there and path.decide(inside(address, size, *gap))
        is_always_there = narrowed(gap, address, size)[1] <= segment.least
        if is_always_there or gap[0] not in range(*snapshot.moving):
            return path.decide(inside(address, size, *gap))
        is_last = gap[1] == snapshot.moving[1] or path.decide(le(segment.top, gap[1]))
        return path.decide(inside(address, size, gap[0], segment.top if is_last else gap[1]))

    def _check_everywhere(self, address: Value, size: Value, right: int) -> None:
        path, snapshot, segment = self.path, self.snapshot, self.segment
        spans = [Span(*each) for each in snapshot.fixed[right]] + self.mappings.allowing(right)
        spans += [Span(snapshot.moving[0], segment.mapped_end)] * bool(snapshot.moving[1])
        if not covers(path, sorted(spans, key=lambda span: path.value(span.start)), address, size):
            raise Broken("crash")
        if right != WRITE:
            # A read of another block gets a path of its own, so that the exact engine sees one.
            others = (each for each in snapshot.heap.blocks.placed if each is not snapshot.old)
            owned = ((each.start, each.size - SHARED_TAIL) for each in others)
            path.decide(any_of(*(meets(address, size, *each) for each in owned if each[1] > 0)))
            return
        for guard in snapshot.guards:
            path.demand(not_(meets(address, size, guard.start, guard.size)), "stray-write")
        if snapshot.guards_break and path.decide(lt(segment.top, segment.mapped_end)):
            tail = sub(segment.mapped_end, segment.top)
            path.demand(not_(meets(address, size, segment.top, tail)), "stray-write")
