"""The system calls by number."""

from collections.abc import Callable
from typing import NamedTuple

from brklab._kernel.plan9.errors import Unsupported

_NAMES = {
    0: "sysr1", 2: "bind", 3: "chdir", 4: "close", 5: "dup", 6: "alarm", 7: "exec", 8: "exits",
    10: "fauth", 12: "segbrk", 14: "open", 16: "oseek", 17: "sleep", 19: "rfork", 21: "pipe",
    22: "create", 23: "fd2path", 24: "brk_", 25: "remove", 28: "notify", 29: "noted",
    30: "segattach", 31: "segdetach", 32: "segfree", 33: "segflush", 34: "rendezvous",
    35: "unmount", 37: "semacquire", 38: "semrelease", 39: "seek", 40: "fversion", 41: "errstr",
    42: "stat", 43: "fstat", 44: "wstat", 45: "fwstat", 46: "mount", 47: "await", 50: "pread",
    51: "pwrite", 52: "tsemacquire", 53: "nsec",
    200: "tick", 201: "masktick",  # brklab's own
}  # fmt: skip


class Call(NamedTuple):
    serve: Callable[..., int | None]
    words: int


class Calls:
    """A call is served by the method of its name, on whichever of `servers` has one."""

    def __init__(self, *servers: object) -> None:
        self._calls = {
            number: Call(method, method.__code__.co_argcount - 1)
            for number, name in _NAMES.items()
            for server in servers
            if (method := getattr(server, name, None))
        }

    def __getitem__(self, number: int) -> Call:
        if number not in self._calls:
            raise Unsupported(_NAMES.get(number, f"system call {number}"))
        return self._calls[number]
