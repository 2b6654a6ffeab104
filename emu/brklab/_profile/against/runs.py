"""As much of each run in a trace as it takes to judge a profile of that run."""

from collections.abc import Iterable, Iterator
from pathlib import PurePosixPath

from msgspec.structs import replace

from brklab._errors import BrklabError
from brklab._profile.ledger import Entry, Ledger
from brklab._trace.events import Call, Event, Header, Output, Samples, Site, Stack, Ticks

_LARGEST = 1 << 64


def _require(possible: bool, what: str) -> None:
    if not possible:
        raise BrklabError(f"the trace is damaged: an event has an impossible {what}")


class History:
    """`calls` holds the changes that each call made. A moment is a number of calls.

    `writes` are the moments at which the guest wrote, and `headings` those at which it began a
    heap profile. If output is `buffered`, it may have been made at any moment before.
    """

    def __init__(self, header: Header) -> None:
        self.header = header
        self.calls: list[tuple[Entry, ...]] = []
        self.writes: set[int] = set()
        self.headings: set[int] = set()
        self.buffered = False
        self.samples: list[Samples | Ticks] = []
        self.ticks: list[Samples | Ticks] = []
        self._ledger = Ledger(header)
        self._stacks: dict[Stack, Stack] = {}

    def observe(self, event: Event) -> None:
        if isinstance(event, Call):
            _require(abs(event.wanted) < _LARGEST, "size")
            shared = replace(event, stack=self._stacks.setdefault(event.stack, event.stack))
            self.calls.append(tuple(self._ledger.changes(shared)))
        elif isinstance(event, Output):
            (self.headings if event.heading else self.writes).add(len(self.calls))
            self.buffered |= event.buffered
        elif isinstance(event, Samples | Ticks):
            _require(0 < event.count < _LARGEST and 0 < event.period < _LARGEST, "count or period")
            (self.ticks if isinstance(event, Ticks) else self.samples).append(event)

    def changes(self, start: int = 0, end: int | None = None) -> Iterator[Entry]:
        return (change for changes in self.calls[start:end] for change in changes)


def histories(events: Iterable[Event]) -> Iterator[History]:
    current = None
    for event in events:
        if isinstance(event, Header):
            if current:
                yield current
            current = History(event)
        elif current:
            current.observe(event)
    if current:
        yield current


def source_of(site: Site) -> str | None:
    return f"{site.file}:{site.line}" if site.line else None


def described(site: Site) -> str:
    """`site_a (guest.c:12)`, or as much of it as is known."""
    name = site.function or hex(site.pc)
    return f"{name} ({PurePosixPath(site.file).name}:{site.line})" if site.line else name
