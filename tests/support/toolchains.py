"""ELF files linked against Debian's C libraries. A builder skips the test if its tools are absent.

`sources` are paths, or names in tests/guests/firmware.
"""

import shutil
import subprocess
from functools import cache

import pytest

from support.builds import built_once
from support.paths import FIRMWARE

PACKAGES = {
    "newlib": "libnewlib-arm-none-eabi",
    "newlib-nano": "libnewlib-arm-none-eabi",
    "picolibc": "picolibc-arm-none-eabi",
    "glibc": "libc6-dev-i386",
}
CORES = {
    "arm926": ("-mcpu=arm926ej-s",),
    "arm926-thumb": ("-mcpu=arm926ej-s", "-mthumb"),
    "cortex-m0": ("-mcpu=cortex-m0", "-mthumb"),
    "cortex-m3": ("-mcpu=cortex-m3", "-mthumb"),
    "cortex-m4f": ("-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16"),
    "cortex-m7f": ("-mcpu=cortex-m7", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv5-d16"),
    "cortex-m33f": ("-mcpu=cortex-m33", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv5-sp-d16"),
    "cortex-a9": ("-mcpu=cortex-a9", "-mthumb"),
}
MALLOC_FAMILY = ("malloc", "free", "realloc", "calloc", "memalign", "malloc_usable_size")
# For each library: its own specs, the stubs of a board without a host, and semihosting.
_SPECS = {
    "newlib": ((), ("--specs=nosys.specs",), ("--specs=rdimon.specs",)),
    "newlib-nano": (("--specs=nano.specs",), ("--specs=nosys.specs",), ("--specs=rdimon.specs",)),
    "picolibc": (
        ("--specs=picolibc.specs", "-Wl,--defsym=__ram_size=0x100000"),
        ("--oslib=dummyhost",),
        ("--oslib=semihost",),
    ),
}


@cache
def _installed(package):
    if not shutil.which("dpkg-query"):
        return ""
    query = ["dpkg-query", "--show", "--showformat=${Version}", package]
    return subprocess.run(query, capture_output=True, text=True).stdout


def library_version(library):
    """The version of the Debian package, such as 3.3.0-1.3+deb12u1."""
    package = PACKAGES[library]
    return _installed(package) or pytest.skip(f"Debian's {package} is not installed")


def require_version(library, prefix):
    """For tests of a library's faults, which a later release may have fixed."""
    if not (version := library_version(library)).startswith(prefix):
        pytest.skip(f"this is a fault of {library} {prefix}, and {version} is installed")


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def _link(name, *command):
    def make(output):
        done = subprocess.run([*command, "-o", output], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    return built_once(name, command, make)


def _inputs(sources, keep):
    files = [FIRMWARE / source for source in sources]
    return "-O2", "-g", "-fno-builtin", *files, *(f"-Wl,-u,{name}" for name in keep)


def arm_elf(
    library,
    core,
    sources=("idle.c",),
    *,
    board=False,
    semihosting=False,
    keep=MALLOC_FAMILY,
    flags=(),
):
    """Bare-metal firmware. `board` (newlib only) uses board.ld and its start-up code.

    Unless `sources` define it, sbrk is the library's. With `semihosting`, qemu-arm runs the file.
    """
    library_version(library)
    own, stubs, host = _SPECS[library]
    flags = (*CORES[core], *own, *(host if semihosting else stubs), *flags)
    if board:
        sources = (*sources, "board.c")
        flags += ("-nostartfiles", "-Wl,--gc-sections", f"-T{FIRMWARE / 'board.ld'}")
    compiler = tool("arm-none-eabi-gcc")
    return _link(f"{library}-{core}.elf", compiler, *flags, *_inputs(sources, keep))


def glibc_elf(sources=("idle.c",), *, keep=MALLOC_FAMILY, flags=("-static",)):
    """A Linux executable for the 386."""
    library_version("glibc")
    return _link("glibc-386.elf", tool("gcc"), "-m32", *flags, *_inputs(sources, keep))
