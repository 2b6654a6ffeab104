"""Where an image's heap and stack go."""

from msgspec import Struct
from msgspec.structs import replace

from brklab._allocator.model import Allocator
from brklab._errors import BrklabError
from brklab._image.model import Image
from brklab._loader.linker_symbols import (
    DEFAULT_RAM,
    array_at,
    board_for,
    data_end,
    heap_start,
    next_in_use,
)
from brklab._loader.sbrk_probe import Behaviour, probe_sbrk
from brklab._words import PAGE, page_down, page_up

TOOL_AREA = 16 << 20
"""Kept free at the target's tool address, for the batch driver and its buffers."""
_TOP_OF_MEMORY = 0xFFFF0000
_DEFAULT_STACK = 64 << 10
_SBRK_FRAMES = 256
# A limit this near the heap's end is that end, give or take a slip in the arithmetic.
_NEAR = 64

_Span = tuple[int, int]


class OwnBreak(Struct, frozen=True):
    """A break that the guest's own sbrk keeps, with no kernel under it.

    To grant memory past `wall` is a fault. Without a wall the sbrk refuses nothing, and RAM ends
    where the segment does. `sp` is the stack pointer to give an sbrk that compares with it.
    """

    wall: int | None
    sp: int = 0


class Layout(Struct, frozen=True):
    """The heap begins at `start` and may not pass `ceiling`; see `Segment` for the two bases.

    `by_page` says that the break is Plan 9's, and so starts on the page boundary above `start`.
    `ram` is other memory that the guest may use, and `mappings` is the area kept for mmap.
    `region` is the part of `ram` that is the heap of an allocator without an sbrk.
    `grain` is what the guest's own sbrk may round to, and `default_limit` stands in for no limit.
    """

    data_base: int
    base: int
    start: int
    ceiling: int
    by_page: bool
    stack_bottom: int
    stack_top: int
    ram: tuple[_Span, ...] = ()
    mappings: _Span = (0, 0)
    region: _Span | None = None
    own: OwnBreak | None = None
    grain: int = PAGE
    default_limit: int | None = None


def plan_layout(image: Image, allocator: Allocator, brk_base: int | None) -> Layout:
    """`brk_base` moves the heap if the guest asks where it is; if it knows, `start` stays."""
    if image.system == "linux":
        return _placed(image, page_up(data_end(image)) if brk_base is None else brk_base)
    if allocator.pool or (allocator.sbrk and not allocator.own_sbrk):
        return _placed(image, _free_start(image) if brk_base is None else brk_base)
    if not allocator.sbrk:
        return _without_sbrk(image, allocator)
    start = heap_start(image)
    stack_top = board_for(image, start).stack_top or start + DEFAULT_RAM + _DEFAULT_STACK
    stack_top = min(stack_top, _TOP_OF_MEMORY)
    behaviour = probe_sbrk(image, allocator, stack_top)
    if behaviour is None:
        return _without_sbrk(image, allocator)
    if behaviour.on_kernel:
        return replace(_on_plan9(image), grain=behaviour.grain)
    return _under_own_sbrk(image, behaviour, stack_top)


def _free_start(image: Image) -> int:
    """Where the file starts its heap; or, if that is taken or cramped, after a later segment."""
    wish = heap_start(image)
    ends = sorted(load.end + -load.end % 8 for load in image.loads if load.end > wish)

    def room(start: int) -> int:
        later = (load.address - start for load in image.loads if load.end > start)
        return min([2 * DEFAULT_RAM, *later])

    return max([wish, *ends], key=room)


def _on_plan9(image: Image) -> Layout:
    data = [load for load in image.loads if load.writable] or image.loads
    start = max(data_end(image), *(image.address_of(name) or 0 for name in ("end", "_end")))
    base = page_up(max(load.address + len(load.data) for load in data))
    return replace(_placed(image, start), base=base, by_page=True)


def _without_sbrk(image: Image, allocator: Allocator) -> Layout:
    """A heap that asks nobody for memory may be using what the linker script set aside."""
    start = heap_start(image)
    end = board_for(image, start).heap_limit
    if image.system == "plan9" and (not end or allocator.contract != "heap"):
        return _on_plan9(image)
    if allocator.array:
        return _placed(image, _free_start(image))
    layout = _placed(image, start, within_image=True)
    region = start, min(end or start + DEFAULT_RAM, layout.ceiling)
    after = max(page_up(region[1]), page_up(_free_start(image)))
    return replace(
        layout, base=after, start=after, ceiling=after, ram=(*layout.ram, region), region=region
    )


def _under_own_sbrk(image: Image, behaviour: Behaviour, stack_top: int) -> Layout:
    """The wall stands where there can be no doubt, and so may be above where sbrk should stop."""
    start, reach, grain = behaviour.start, behaviour.reach, behaviour.grain
    board, layout = board_for(image, start), _placed(image, start, within_image=True)
    ram, sp, default_limit = layout.ram, 0, None
    wall: int | None
    if array := array_at(image, start):
        wall = end = array.address + array.size
    elif reach is None:
        wall, end = None, board.heap_limit or layout.ceiling
        default_limit = None if board.heap_limit else DEFAULT_RAM
    elif behaviour.follows_sp:
        wall = sp = stack_top
        end = max(stack_top - max(board.stack_size, 2 * _SBRK_FRAMES), start)
        ram += ((sp - _SBRK_FRAMES, sp),)
    elif abs(reach - board.heap_end) <= _NEAR and reach != board.stack_top:
        wall = end = board.heap_end
    else:
        wall = end = board.stack_top or max(reach + grain, start + DEFAULT_RAM)
    return replace(
        layout,
        ceiling=min(end, layout.ceiling),
        ram=ram,
        own=OwnBreak(wall, sp),
        grain=grain,
        default_limit=default_limit,
    )


def _placed(image: Image, start: int, *, within_image: bool = False) -> Layout:
    """A heap at `start`, which may lie `within_image` if the guest itself put it there."""
    target = image.target
    loads = [(load.address, load.end) for load in image.loads]
    if not within_image and any(low <= start < high for low, high in loads):
        raise BrklabError(f"{image.name}: the break cannot start at {start:#x}, inside the image")
    mappings = target.linux.mappings if target.linux and image.system == "linux" else (0, 0)
    stack = _stack(image, start, loads)
    reserved = [stack, mappings, (target.memory.tool, target.memory.tool + TOOL_AREA)]
    for span in reserved:
        if _collides(span, [*loads, (start, start + 1)]):
            raise BrklabError(
                f"{image.name}: its memory overlaps {span[0]:#x}-{span[1]:#x}, "
                f"which brklab keeps for the stack and itself on {target.name}"
            )
    if start >= _TOP_OF_MEMORY:
        raise BrklabError(f"{image.name}: there is no room for a heap at {start:#x}")
    system = (target.memory.system,) if target.memory.system[1] else ()
    obstacles = [low for low, _ in [*reserved, *system] if low > start]
    if within_image:
        obstacles.append(next_in_use(image, start))
    else:
        obstacles += [page_down(low) for low, _ in loads if low > start]
    return Layout(
        data_base=page_down(
            min((load.address for load in image.loads if load.writable), default=0)
        ),
        base=page_down(start),
        start=start,
        ceiling=max(min([_TOP_OF_MEMORY, *obstacles]), start),
        by_page=False,
        stack_bottom=stack[0],
        stack_top=stack[1],
        ram=system,
        mappings=mappings,
    )


def _collides(span: _Span, others: list[_Span]) -> bool:
    return any(low < span[1] and span[0] < high for low, high in others)


def _stack(image: Image, start: int, loads: list[_Span]) -> _Span:
    """Firmware may lie anywhere, and its sbrk may expect the stack to be above the heap."""
    memory = image.target.memory
    tops = [memory.stack_top]
    if image.system == "bare":
        tops += [memory.tool + TOOL_AREA + memory.stack_size, _TOP_OF_MEMORY]
    spans = [(top - memory.stack_size, top) for top in tops]
    clear = (span for span in spans if span[0] > start + DEFAULT_RAM and not _collides(span, loads))
    return next(clear, spans[0])
