"""Telling a program's own code from that of its C and C++ libraries."""

import re
from functools import lru_cache

from brklab._image.bundled import guest_folder
from brklab._trace.events import Site, Stack

_FILE = re.compile(
    r"/(newlib/lib[cm]|libgloss|libgcc|libstdc\+\+(-v3)?|libcxx(abi)?|sysdeps|include/c\+\+)/"
    r"|\.\./(semihost|picocrt)/|^/usr/(lib|include)/"
)
_RESERVED_NAME = re.compile(r"std::|_[_A-Z]")
_STANDARD_NAME = re.compile(
    r"operator (new|delete).*|_\w+_r|mem(set|cpy|move|cmp|chr)|st[rp]n?(len|cpy|cat|cmp|dup|r?chr)"
    r"|v?[a-z]{0,2}printf|f?puts|f?read|f?write|fgets|getline"
    r"|[cmv]alloc|realloc|free|memalign|aligned_alloc"
)


@lru_cache(1 << 12)
def _is_library(site: Site) -> bool:
    if _RESERVED_NAME.match(site.function):
        return True
    if not site.file:
        return bool(_STANDARD_NAME.fullmatch(site.function))
    runtime = str(guest_folder().resolve() / "runtime")
    return site.file.startswith(runtime) or bool(_FILE.search(site.file))


def has_own_line(stack: Stack) -> bool:
    return any(site.file and not _is_library(site) for site in stack)


def own_frames(stack: Stack) -> Stack:
    """From the innermost frame that is the program's. strcpy is not to blame for its arguments.

    Where some of the program's frames have source lines, code that has none is a library's.
    """
    own = [index for index, site in enumerate(stack) if not _is_library(site)]
    with_lines = [index for index in own if stack[index].file]
    return stack[(with_lines or own or [0])[0] :]
