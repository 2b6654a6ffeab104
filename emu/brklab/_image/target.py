"""CPU descriptions, read from `targets/NAME/target.toml`.

A description that says `like = "OTHER"` gives only the keys in which it differs from that one.
"""

from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import msgspec

from brklab._errors import BrklabError

_FILE = "target.toml"


class _Table(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Cpu(_Table, frozen=True):
    """Names are Unicorn's. `hosted_model` runs Linux and Go binaries.

    `cores` gives the model for each architecture that an ARM file's attributes can name, and
    `enable` the register values with which start-up code would turn on the floating-point unit.

    Unicorn lets misaligned accesses through. With `strict_alignment`, or on one of the
    `strict_cores`, the real CPU allows none. Otherwise only the `word_aligned` instructions fault.
    """

    arch: str
    mode: str
    model: str
    hosted_model: str
    tlb_page: int
    strict_alignment: bool = False
    strict_cores: tuple[str, ...] = ()
    word_aligned: tuple[str, ...] = ()
    doubleword: tuple[int, int] | None = None
    cores: dict[str, str] = {}
    enable: dict[str, int] = {}


class Registers(_Table, frozen=True):
    """Without `link`, the return address is on the stack; so are arguments past `arguments`.

    `thumb_flag` and `it_state` are a register and the mask of those bits in it. The
    `segments` need descriptors once the `thread_segment` points at thread-local storage. A call
    leaves the `kept` ones as they were.
    """

    pc: str
    sp: str
    result: str
    dwarf: tuple[str, ...]
    kept: tuple[str, ...]
    link: str = ""
    arguments: tuple[str, ...] = ()
    thumb_flag: tuple[str, int] | None = None
    it_state: tuple[str, int] | None = None
    segments: tuple[str, ...] = ()
    thread_segment: str = ""


class Masks(_Table, frozen=True):
    """How the CPU keeps interrupts out. The text of an instruction that can matches `instruction`.

    Each of the `registers` has the bits that count, and their value while interrupts are open. The
    assembly `test` leaves its first operand 0 just if they are, and may change its second.
    """

    registers: dict[str, tuple[int, int]]
    instruction: str
    test: str


class MemoryMap(_Table, frozen=True):
    """`tool` is where brklab keeps its own pages, clear of any guest's.

    `system` is the span of the CPU's own control registers, for which plain memory stands in.
    """

    stack_top: int
    stack_size: int
    tool: int
    system: tuple[int, int] = (0, 0)


class TrapNumbers(_Table, frozen=True):
    """Unicorn's interrupt numbers, and the size of a system call instruction.

    `semihosting` holds, in hex, the instructions that call a debugger. A `breakpoint` leaves the
    pc on its instruction, and any other trap leaves it after.
    """

    plan9: int
    linux: int
    size: int
    faults: dict[int, str]
    breakpoint: int = -1
    semihosting: tuple[str, ...] = ()


class Code(_Table, frozen=True):
    """Machine code in hex. A jump is the bytes before and after its 32-bit destination.

    `clear_monitor` makes the next store-exclusive fail, as an interrupt does.
    """

    halt: str
    touch: str = ""
    clear_monitor: str = ""
    nop: str = ""
    thumb_nop: str = ""
    jump: tuple[str, str] | None = None
    thumb_jump: tuple[str, str] | None = None


class LinuxAbi(_Table, frozen=True):
    """`registers` hold a system call's number and then its arguments; `calls` names the numbers.

    Only code that makes system calls matches `pattern`. `mappings` is the area for mmap.
    `helpers` is code that the kernel supplies, in hex by address. The thread pointer is kept at
    `thread_word` among it, and in `thread_register`. glibc has malloc give `glibc_alignment`.
    """

    machine: str
    registers: tuple[str, ...]
    calls: dict[str, int]
    pattern: str
    mappings: tuple[int, int]
    capabilities: int = 0
    helpers: dict[str, str] = {}
    thread_word: int = 0
    thread_register: str = ""
    glibc_alignment: int = 8


class Pcode(_Table, frozen=True):
    """How the prover reads its code. `languages` are Ghidra's; the last is for any Thumb code.

    Some registers `start` with a value, and `thread_base` holds the thread pointer. The other keys
    list the operations that only this CPU has. `traps` gives the interrupt number of each, or 0 if
    that is its operand. Each of `sets` changes a named setting, to its operand or else to a value,
    and `gets` read one. The rest are always `true`, do nothing, or fault.
    """

    languages: tuple[str, ...]
    start: dict[str, int] = {}
    thread_base: str = ""
    traps: dict[str, int] = {}
    sets: dict[str, tuple[str, int]] = {}
    gets: dict[str, str] = {}
    true: tuple[str, ...] = ()
    idle: tuple[str, ...] = ()
    faults: tuple[str, ...] = ()


class Gdb(_Table, frozen=True):
    """How gdb sees it. `registers` are in the order of gdb's packets, by names that Unicorn shares.

    They make up the `feature` of a target description; without one, they are the first of gdb's own
    list for the `architecture`. `flags` is the status register, and the bits that gdb may change.
    gdb expects a watchpoint to stop the CPU after the access, unless `watch_stops_before`.
    """

    architecture: str
    registers: tuple[str, ...]
    flags: tuple[str, int]
    feature: str = ""
    watch_stops_before: bool = False


class Target(_Table, frozen=True):
    """`driver_compiler` holds the further flags that make code run on every one of its cores.

    `gcc_cpus` matches the values of -mcpu and -march in a project that is meant for it.
    """

    description: str
    elf_machine: str
    compiler: tuple[str, ...]
    libc_headers: str
    cpu: Cpu
    registers: Registers
    masks: Masks
    memory: MemoryMap
    traps: TrapNumbers
    code: Code
    pcode: Pcode
    gdb: Gdb
    linux: LinuxAbi | None = None
    driver_compiler: tuple[str, ...] = ()
    gcc_cpus: str = ""
    aout_magic: int = 0
    default: bool = False
    name: str = ""

    def instruction(self, address: int) -> int:
        """Where the instruction that a code pointer names lies: ARM's lowest bit means Thumb."""
        return address & ~1 if self.code.thumb_jump else address


def targets_folder() -> Path:
    return Path(str(files("brklab.targets")))


def _description(name: str) -> dict[str, Any]:
    own: dict[str, Any] = msgspec.toml.decode((targets_folder() / name / _FILE).read_bytes())
    other = _description(own.pop("like")) if "like" in own else {}
    tables = {key: other[key] | own[key] for key in own if isinstance(other.get(key), dict)}
    return other | own | tables | {"name": name}


@cache
def all_targets() -> dict[str, Target]:
    names = sorted(path.parent.name for path in targets_folder().glob(f"*/{_FILE}"))
    return {name: msgspec.convert(_description(name), Target, str_keys=True) for name in names}


def target_named(name: str) -> Target:
    try:
        return all_targets()[name.lower()]
    except KeyError:
        known = ", ".join(all_targets())
        raise BrklabError(f"unknown target {name!r}; the targets are {known}") from None
