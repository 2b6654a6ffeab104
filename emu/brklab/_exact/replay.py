"""Running cases on the exact engine."""

from collections.abc import Sequence

from brklab._exact.fills import Fills
from brklab._exact.observer import Observer
from brklab._exact.races import RaceReplay
from brklab._exact.runner import Replayed, Runner
from brklab._process.points import Point
from brklab._trace.case import Case
from brklab._trace.events import Emit
from brklab._trace.interruptions import parts_of


class Replayer(Runner):
    """The one way to run a case on a guest, whether or not one of its calls is interrupted."""

    def replay(
        self,
        case: Case,
        observers: Sequence[Observer] = (),
        *,
        watch: bool = True,
        stacks: bool = True,
        sink: Emit | None = None,
        calls: int | None = None,
        point: Point | None = None,
    ) -> Replayed:
        """Make the case's steps, or only its first `calls` calls. Events go to `sink`.

        `watch` adds the memory hooks, and `stacks` says where things happened. Both cost time.
        An interruption is tried at every point of its place, or only at `point`.
        """
        if parts := parts_of(case.steps):
            return RaceReplay(self, case, parts, watch=watch).replay(point, sink, stacks=stacks)
        session = self.begin(case, [Fills(), *observers], watch=watch, stacks=stacks, sink=sink)
        return self.run(session, case, calls=calls)
