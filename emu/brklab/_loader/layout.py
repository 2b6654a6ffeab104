"""Where an image's heap and stack go, and where the heap's memory comes from."""

from msgspec import Struct
from msgspec.structs import replace

from brklab._allocator.inspection import takes_board_ram
from brklab._allocator.model import Allocator
from brklab._allocator.source import (
    GivenPool,
    LinkerRegion,
    LinuxBreak,
    MemorySource,
    ModelSbrk,
    OwnSbrk,
    Plan9Break,
    StaticArrays,
)
from brklab._errors import BrklabError
from brklab._image.model import Image
from brklab._kernel.segment import SIZE_CAP
from brklab._loader.areas import variables_of
from brklab._loader.linker_symbols import (
    DEFAULT_RAM,
    array_at,
    board_for,
    data_end,
    guards_in,
    heap_start,
    next_in_use,
)
from brklab._loader.sbrk_probe import Behaviour, probe_sbrk
from brklab._words import PAGE, Area, page_down, page_up

TOOL_AREA = 16 << 20
"""Kept free at the target's tool address, for the batch driver and its buffers."""
_TOP_OF_MEMORY = 0xFFFF0000
_DEFAULT_STACK = 64 << 10
_SBRK_FRAMES = 256
# A limit this near the heap's end is that end, give or take a slip in the arithmetic.
_NEAR = 64

_Span = tuple[int, int]


class Layout(Struct, frozen=True):
    """The addresses of a guest's heap and stack.

    The heap begins at `start` and may not pass `ceiling`; see `Segment` for the two bases. `top`
    is the first break, which on Plan 9 is the page boundary above `start`. `ram` is other memory
    that the guest may use, and `mappings` is the area kept for mmap.
    """

    data_base: int
    base: int
    start: int
    top: int
    ceiling: int
    stack_bottom: int
    stack_top: int
    ram: tuple[_Span, ...] = ()
    mappings: _Span = (0, 0)


_Planned = tuple[Layout, MemorySource]


def plan_memory(image: Image, allocator: Allocator, brk_base: int | None) -> _Planned:
    """`brk_base` moves the heap if the guest asks where it is; if it knows, `start` stays."""
    layout, source = _plan(image, allocator, brk_base)
    return replace(layout, ram=layout.ram + _outer_ram(image, allocator, layout)), replace(
        source,
        areas=_areas(image, allocator, layout, source),
        guards=guards_in(image),
        model_sbrk=None if allocator.own_sbrk else allocator.sbrk,
        watched_sbrk=allocator.sbrk if allocator.own_sbrk else None,
    )


def _outer_ram(image: Image, allocator: Allocator, layout: Layout) -> tuple[_Span, ...]:
    """The declared arrays that lie in none of the image's segments."""
    loads, tool = [(load.address, load.end) for load in image.loads], image.target.memory.tool
    spans = tuple(array[:2] for array in allocator.arrays if not _collides(array[:2], loads))
    for span in spans:
        if _collides(span, [(layout.stack_bottom, layout.stack_top), (tool, tool + TOOL_AREA)]):
            raise BrklabError(
                f"{image.name}: the array at {span[0]:#x} overlaps memory that brklab keeps for "
                f"the stack and itself on {image.target.name}"
            )
    return spans


def _plan(image: Image, allocator: Allocator, brk_base: int | None) -> _Planned:
    modelled = None if allocator.own_sbrk else allocator.sbrk
    if not (allocator.pools or modelled or image.system == "linux"):
        return (_under_own_sbrk if allocator.sbrk else _without_sbrk)(image, allocator)
    if brk_base is None:
        brk_base = page_up(data_end(image)) if image.system == "linux" else _free_start(image)
    layout = _placed(image, brk_base)
    if allocator.pools:
        return _with_pools(allocator, layout)
    if modelled:
        return layout, ModelSbrk(board_ram=takes_board_ram(image, modelled))
    return layout, StaticArrays() if allocator.arrays else LinuxBreak()


def _with_pools(allocator: Allocator, layout: Layout) -> _Planned:
    """The pools share the room that there is."""
    start, count = page_up(layout.start), max(allocator.pools, allocator.regions)
    room = min(layout.ceiling, layout.base + SIZE_CAP) - start
    share = page_down((room + PAGE) // count) - PAGE
    share -= PAGE * (allocator.pool_alignment < PAGE)
    limit = min(allocator.pool_limit, max(share, 0))
    source = GivenPool(
        limit, allocator.pools, allocator.regions, allocator.pool_alignment, board_ram=True
    )
    return replace(layout, ceiling=start + source.extent(source.limit)), source


def _areas(
    image: Image, allocator: Allocator, layout: Layout, source: MemorySource
) -> tuple[Area, ...]:
    """A heap that was not told where to live may keep a block in any one of the variables."""
    if allocator.arrays and not source.uses_break:
        return allocator.arrays
    region = [Area(source.start, source.end)] if isinstance(source, LinkerRegion) else []
    if allocator.contract != "heap":
        return tuple(region)
    # The memory of the guest's own break, or a heap's whole region, may lie in a segment.
    own = (layout.start, layout.ceiling) if isinstance(source, OwnSbrk) else (0, 0)
    return tuple(sorted(region + variables_of(image, region[0][:2] if region else own)))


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
    return replace(_placed(image, start), base=base, top=page_up(start))


def _without_sbrk(image: Image, allocator: Allocator) -> _Planned:
    """A heap that asks nobody for memory may be using what the linker script set aside."""
    start = heap_start(image)
    end = board_for(image, start).heap_limit
    array = StaticArrays() if allocator.arrays else None
    if image.system == "plan9" and (not end or allocator.contract != "heap"):
        return _on_plan9(image), array or Plan9Break()
    if array:
        return _placed(image, _free_start(image)), array
    layout = _placed(image, start, within_image=True)
    end = min(end or start + DEFAULT_RAM, layout.ceiling)
    after, ram = max(page_up(end), page_up(_free_start(image))), (*layout.ram, (start, end))
    layout = replace(layout, base=after, start=after, top=after, ceiling=after, ram=ram)
    return layout, LinkerRegion(start, end, board_ram=True)


def _under_own_sbrk(image: Image, allocator: Allocator) -> _Planned:
    start = heap_start(image)
    stack_top = board_for(image, start).stack_top or start + DEFAULT_RAM + _DEFAULT_STACK
    stack_top = min(stack_top, _TOP_OF_MEMORY)
    behaviour = probe_sbrk(image, allocator, stack_top)
    if behaviour is None:
        return _without_sbrk(image, allocator)
    if behaviour.on_kernel:
        return _on_plan9(image), Plan9Break(grain=behaviour.grain)
    return _own_break(image, behaviour, stack_top)


def _own_break(image: Image, behaviour: Behaviour, stack_top: int) -> _Planned:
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
    source = OwnSbrk(
        wall,
        sp,
        0 if array else board.stack_limit,
        grain=grain,
        default_limit=default_limit,
        board_ram=not array,
    )
    return replace(layout, ceiling=min(end, layout.ceiling), ram=ram), source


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
        top=start,
        ceiling=max(min([_TOP_OF_MEMORY, *obstacles]), start),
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
