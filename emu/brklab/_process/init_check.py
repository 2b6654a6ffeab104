"""Telling a set-up that is wrong from an allocator that is."""

from contextlib import suppress

from brklab._allocator.adapter import presets
from brklab._allocator.source import GivenPool
from brklab._errors import BrklabError
from brklab._loader.guest import Guest
from brklab._process.caller import Caller, InitRefused
from brklab._process.trial import Trial
from brklab._trace.case import Conditions
from brklab._trace.events import Fault
from brklab._words import MIB, PAGE


def _require_memory(guest: Guest) -> None:
    """A heap that chooses its own memory may be set to use RAM that no segment describes."""
    preset = presets().get(guest.allocator.preset)
    if not (preset and preset.late and guest.allocator.init) or isinstance(guest.source, GivenPool):
        return
    with suppress(InitRefused):
        for event in Caller(guest, MIB).start(Conditions(limit=MIB)):
            if isinstance(event, Fault) and (event.address or 0) >= PAGE:
                raise BrklabError(
                    f"{guest.image.name}: setting the heap up failed with a {event.message}. If "
                    f'the heap is there, say so in an adapter: preset = "{guest.allocator.preset}" '
                    'and array = "ADDRESS[SIZE]"'
                )


def _require_success(guest: Guest, limit: int | None) -> None:
    unchecked = any(function.unchecked_status for function in guest.allocator.init)
    if "alloc" not in guest.allocator.functions or not unchecked:
        return
    trial = Trial(guest, Conditions(limit=limit))
    if not trial.serves_any() and (doubts := trial.doubtful_statuses()):
        raise BrklabError(
            f"{doubts[0]}, and nothing could then be allocated. If that status means failure, "
            "check the call's arguments. If it means success, say so in `init`, like my_init() == 1"
        )


def require_init(guest: Guest, limit: int | None) -> None:
    """Refuse a guest whose init calls fail for a reason that is not the allocator's fault."""
    _require_memory(guest)
    _require_success(guest, limit)
