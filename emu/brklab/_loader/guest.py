"""What is under test: one image, the allocator in it, and where its memory goes."""

import shlex

from msgspec import Struct
from msgspec.structs import replace

from brklab._allocator.adapter import Adapter
from brklab._allocator.inspection import has_fallback_malloc
from brklab._allocator.model import Allocator
from brklab._allocator.resolve import find_allocator
from brklab._allocator.signature import is_built
from brklab._allocator.source import MemorySource, Plan9Break
from brklab._checks.traits import InstructionBound
from brklab._errors import BrklabError
from brklab._image.model import Image
from brklab._loader.images import load_images
from brklab._loader.layout import Layout, plan_memory
from brklab._loader.spec import GuestSpec, read_adapter
from brklab._text import as_argument


class Guest(Struct, frozen=True):
    """An image with its allocator and its memory. It can be pickled, and is all a worker needs."""

    image: Image
    allocator: Allocator
    layout: Layout
    source: MemorySource
    call_budget: int | None = None
    """The user's limit on the instructions of one call."""
    bound: InstructionBound | None = None
    """With one, the instructions of each call are counted."""
    array_size: int | None = None
    """The size that its heap's array was built for, in place of its own."""
    notes: tuple[str, ...] = ()

    @property
    def finds_break(self) -> bool:
        """On Plan 9 the linker defines `end` only for code that asks where the heap starts."""
        return isinstance(self.source, Plan9Break) and "end" in self.image.symbols


def guest_of(image: Image, allocator: Allocator, break_base: int | None = None) -> Guest:
    return Guest(image, allocator, *plan_memory(image, allocator, break_base))


def _is_taken(image: Image, address: int | None) -> bool:
    """An image that was built here leaves no room for a heap between its segments."""
    below_the_end = (load for load in image.loads if address is not None and address < load.end)
    return any(is_built(image) or load.address <= (address or 0) for load in below_the_end)


def load_guests(
    spec: GuestSpec, break_base: int | None = None, required: int | None = None
) -> list[Guest]:
    """`break_base` is a wish: `layout.start` says where the heap does start.

    One that lies inside the image is an error only if it is also `required`.
    """
    guests, adapter = [], read_adapter(spec)
    if spec.preset:
        adapter = replace(adapter or Adapter(), preset=spec.preset)
    for image in load_images(spec, break_base or 0):
        allocator = find_allocator(
            image, adapter, spec.name, own_sbrk=spec.own_sbrk, traced=spec.traced
        )
        guest = guest_of(image, allocator, required if _is_taken(image, break_base) else break_base)
        guests.append(replace(guest, call_budget=spec.call_budget))
    return guests


def no_go_arena(image: Image) -> str:
    """Why a Go program's arena was not found."""
    if image.address_of("runtime.buildVersion"):
        return f"{image.name} has no arena like that of Go 1.18 or later"
    return f"{image.name} is stripped, and its arena is unusual; build it with -ldflags=-s=false"


def require_allocator(guest: Guest) -> None:
    """Refuse a guest that has no allocator of its own to call."""
    image, allocator = guest.image, guest.allocator
    draft = f"`brklab init {shlex.quote(as_argument(image.name))}` drafts an adapter"
    if allocator.preset == "standard" and has_fallback_malloc(image):
        raise BrklabError(
            f"{image.name} calls malloc but does not define it. Add the allocator's file with "
            f"--source; or, if its functions have other names, {draft}"
        )
    if allocator.contract != "none":
        return
    if image.is_go:
        raise BrklabError(no_go_arena(image))
    if allocator.notes:
        note = allocator.notes[0]
        raise BrklabError(f"{image.name}: {note}; add its file, or link with -Wl,-u,NAME")
    if not image.symbol_table:
        raise BrklabError(
            f"{image.name} is stripped; brklab finds an allocator by its symbols. "
            "An adapter can give addresses, or an unstripped twin as `symbols`"
        )
    raise BrklabError(
        f"{image.name} has no allocator that brklab knows by name, such as sysAlloc and sysFree or "
        f"malloc and free (they must not be static); {draft}"
    )
