"""Building the batch driver, and the layout of the memory that it shares with the host."""

from enum import IntEnum, IntFlag, auto
from pathlib import Path

from brklab._allocator.model import Allocator
from brklab._allocator.source import Plan9Break
from brklab._fast.batch import FORM_SHIFT, LONGEST_CASE, REF_SHIFT, Kind
from brklab._fast.calls import call_macros
from brklab._image.build import link
from brklab._image.bundled import guest_folder
from brklab._image.cache import cached
from brklab._image.compiler import compile_all
from brklab._image.elf import read_elf
from brklab._image.flags import STRICT, target_flags
from brklab._image.model import Image
from brklab._image.target import targets_folder
from brklab._loader.guest import Guest
from brklab._loader.layout import TOOL_AREA
from brklab._words import PAGE

# Offsets from the target's tool address. The TLB is direct-mapped, and these keep the driver's
# pages from sharing entries with the start of a heap or the top of a stack.
CODE = 0x5E0000
CONTROL = 0x600000
COLUMNS = CONTROL + PAGE
COLUMN_SIZE = 4 * LONGEST_CASE
_MIRRORED_BELOW = 128 << 20


class Control(IntEnum):
    """The first words of the control block. Those that `call_macros` names follow."""

    INDEX = 0
    FIRST = auto()
    STOP = auto()
    TOP = auto()
    HIGH_WATER = auto()
    GROWABLE = auto()
    RELEASED_START = auto()
    RELEASED_END = auto()
    START = auto()
    BASE = auto()
    DATA_BASE = auto()
    HIGHEST = auto()
    SHARED = auto()
    STATIC_START = auto()
    STATIC_END = auto()
    MAPPED_START = auto()
    MAPPED_END = auto()
    CURSOR_ADDRESS = auto()
    FREE_LIST_ADDRESS = auto()
    HIGH_WATER_ADDRESS = auto()
    LOCK_ADDRESS = auto()
    GOROUTINE = auto()
    FIRST_CURSOR = auto()
    ACCOUNTED = auto()
    LOCKS_HELD = auto()
    COUNTED = auto()


class Column(IntEnum):
    """The host writes the first four. BLOCK and SIZE end up as the block that a row leaves live.

    For calloc, SIZE is the product of ELEMENT and EXTRA.
    """

    ORDER = 0
    SIZE = auto()
    ELEMENT = auto()
    EXTRA = auto()
    BLOCK = auto()
    FLAGS = auto()
    CURSOR = auto()
    FELL_TO = auto()
    INSTRUCTIONS = auto()


class Flag(IntFlag):
    """KEPT: a realloc failed, so the old block lives on. STOPPED: the call never came back.
    SKIPPED: a realloc that must be told an old size had no block, and was not made.

    The four from LOCKED are for Go, whose live and free blocks must cover its arena exactly once.
    Those after them come from the host's scan of the log. LOWERED: the cursor fell.
    """

    DIRTY = auto()
    CHANGED = auto()
    OUTSIDE = auto()
    KEPT = auto()
    FELL = auto()
    REFUSED = auto()
    SHRINK_REFUSED = auto()
    ODD_REQUEST = auto()
    STOPPED = auto()
    NULL_NEW = auto()
    SKIPPED = auto()
    LOCKED = auto()
    BAD_LIST = auto()
    UNCOVERED = auto()
    COVERED_TWICE = auto()
    LOWERED = auto()
    WRAPPED = auto()
    OUT_OF_BOUNDS = auto()
    FAILED_BY_SHRINK = auto()
    OVERLAPS = auto()
    NO_PROGRESS = auto()
    ABOVE_BREAK = auto()
    MISALIGNED = auto()
    UNROUNDED = auto()
    LAST_BLOCK_KEPT = auto()


ENDS_CASE = Flag.OUTSIDE | Flag.STOPPED | Flag.LOCKED | Flag.BAD_LIST
END = COLUMNS + len(Column) * COLUMN_SIZE
ORDER_MACROS = f"FORM_SHIFT={FORM_SHIFT}", f"REF_SHIFT={REF_SHIFT}"


def macros_of(*kinds: type[IntEnum] | type[IntFlag]) -> list[str]:
    return [f"{name}={int(value)}" for kind in kinds for name, value in kind.__members__.items()]


def logs_cursor(allocator: Allocator, counted: frozenset[str]) -> bool:
    """A heap's cursor is the break itself, which matters only to the arena rules."""
    opted_in = allocator.contract == "heap" and "last-block-free" in counted
    return bool(allocator.cursor) or opted_in


def checks_locks(guest: Guest, counted: frozenset[str]) -> bool:
    """Go's lock is one of its variables."""
    return "lock-balance" in counted and not guest.allocator.go


def go_variables(allocator: Allocator) -> dict[str, int]:
    """The address of each, by the name that the driver has for it."""
    if (go := allocator.go) is None:
        return {}
    return {"FREE_LIST": go.free_list, "HIGH_WATER": go.high_water, "LOCK": go.lock}


def mirror_shift(guest: Guest, reach: int) -> int:
    """How far from the heap its mirror lies, or 0 for none. Only arenas span enough to need one."""
    layout, target = guest.layout, guest.image.target
    on_plan9_break = isinstance(guest.source, Plan9Break) and not layout.ram
    plain = guest.allocator.contract == "arena" and on_plan9_break
    if not plain or layout.start + reach > _MIRRORED_BELOW:
        return 0
    # In the TLB, the mirror comes after the columns, and so far from the heap itself.
    return target.memory.tool + TOOL_AREA + END


def driver_macros(guest: Guest, counted: frozenset[str], tool: int, mirror: int) -> list[str]:
    """Addresses are read from the control block, so one build serves every image of a shape."""
    allocator = guest.allocator
    return [
        f"MIRROR={mirror}u",
        f"CONTROL={tool + CONTROL}u",
        f"ARENA={int(allocator.is_arena)}",
        f"GO={int(bool(allocator.go))}",
        *(f"HAS_{name}={int(bool(at))}" for name, at in go_variables(allocator).items()),
        f"CHECK_ZERO={int('not-zeroed' in counted)}",
        f"CHECK_LOCKS={int(checks_locks(guest, counted))}",
        f"HAS_LOCKS={int(bool(allocator.locks))}",
        f"COUNTS={int(bool(guest.bound))}",
        f'MASK_TEST="{guest.image.target.masks.test}"',
        f"LOG_CURSOR={int(logs_cursor(allocator, counted))}",
        *macros_of(Control, Kind, Flag),
        *(f"COLUMN_{c.name}={tool + COLUMNS + c * COLUMN_SIZE}u" for c in Column),
        *ORDER_MACROS,
        *call_macros(allocator, len(Control)),
    ]


def build_driver(guest: Guest, counted: frozenset[str], reach: int) -> Image:
    target = guest.image.target
    tool = target.memory.tool
    macros = driver_macros(guest, counted, tool, mirror_shift(guest, reach))
    flags = [
        *target_flags(target),
        *target.driver_compiler,
        *STRICT,
        "-fno-jump-tables",
        "-foptimize-sibling-calls",
        *(f"-D{macro}" for macro in macros),
    ]
    script = (
        f"ENTRY(drive_quickly) SECTIONS {{ . = {tool + CODE:#x}; .text : {{ *(.text* .rodata*) }} "
        "/DISCARD/ : { *(.ARM.exidx*) } }"
    )

    files = [guest_folder() / "driver/driver.c"]
    if guest.allocator.go:
        flags.append("-Wno-unused-command-line-argument")
        files.append(targets_folder() / target.name / "go.S")

    def make(scratch: Path) -> tuple[Path, list[str]]:
        objects, inputs = compile_all(files, flags, scratch)
        return link(target, objects, script, scratch), inputs

    return read_elf("the batch driver", cached([*flags, script], files, make), target)
