"""Telling a program's own code from that of its C and C++ libraries."""

import re
from functools import lru_cache

from brklab._image.bundled import guest_folder
from brklab._trace.events import Site, Stack

_FILE = re.compile(
    r"(^|/)(newlib|picolibc|libgcc|libgloss|sysdeps|libstdc\+\+-v3|libcxx(abi)?)/(libc|libm|src|include|i386|arm|posix|unix|libsupc\+\+|config)/"
    r"|/include/c\+\+/|/include/(\w+-\w+-\w+/)?(bits|ssp)/|^/usr/(lib|include)/"
)
_FUNCTION = re.compile(
    r"(std|__gnu_cxx)::|operator (new|delete)|_[_A-Z]\w+$|_\w+_r$|"
    r"(mem(set|cpy|move|cmp|chr)|st[rp]n?(len|cpy|cat|cmp|dup|r?chr)|v?[a-z]{0,2}printf|f?puts|"
    r"f(read|write|gets)|read|write|[cmv]alloc|realloc|free|memalign|aligned_alloc|getline)$"
)


@lru_cache(1 << 12)
def _is_library(site: Site, has_lines: bool) -> bool:
    if site.file:
        runtime = str((guest_folder() / "runtime").resolve())
        return site.file.startswith(runtime) or bool(_FILE.search(site.file))
    return has_lines or bool(_FUNCTION.match(site.function))


def own_frames(stack: Stack) -> Stack:
    """From the innermost frame that is the program's. strcpy is not to blame for its arguments."""
    has_lines = any(site.file and not _is_library(site, False) for site in stack)
    own = (index for index, site in enumerate(stack) if not _is_library(site, has_lines))
    return stack[next(own, 0) :]
