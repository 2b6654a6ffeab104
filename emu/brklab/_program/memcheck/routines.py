"""The C library's string and memory functions, which are checked by what they promise to touch.

Their code reads whole words and vectors, past the end of what it needs. So each call is checked
once, at its entry, and its own accesses are not.
"""

import re
from collections.abc import Callable
from functools import partial

from brklab._machine.memory import BadAddress
from brklab._machine.native import FIRST_WORD, RETURN_FORMAT, NativeHooks, call_format
from brklab._process.process import Process
from brklab._program.memcheck.accesses import AccessWatch
from brklab._program.memcheck.promises import Promises, Touched

_ARGUMENTS = call_format(4)
_VARIANT = re.compile(
    r"_*(?:GI_+)?(?P<name>aeabi_mem(?:set|clr)|(?:aeabi_)?[a-z]+)"
    r"(?:[48]|(?:_chk)?(?:_l)?(?:_(?:ia32|s?sse\d|avx|neon|vfp|arm|nonascii)\w*)?)"
)


class RoutineWatch:
    """The hooks on those functions, and on each variant that a library chooses among."""

    def __init__(self, process: Process, hooks: NativeHooks, watch: AccessWatch) -> None:
        self._process, self._hooks, self._watch = process, hooks, watch
        self._return_points: dict[int, tuple[int, int]] = {}
        self._return_addresses: set[int] = set()
        promises, found = Promises(process.memory), dict[int, Callable[..., Touched]]()
        for symbol in process.image.symbol_table:
            named = _VARIANT.fullmatch(symbol.name) if symbol.kind == "function" else None
            if named and (touches := getattr(promises, named["name"], None)):
                found[symbol.address] = touches
        for address, touches in found.items():
            hooks.on_block("routine", address, partial(self._enter, touches), words=4)

    def switched(self) -> None:
        self._hooks.state.in_routine = self._process.pid in self._return_points

    def _enter(self, touches: Callable[..., Touched]) -> None:
        seen = _ARGUMENTS.unpack_from(self._hooks.record)
        returns_to, sp = seen[1:3]
        try:
            touched = touches(*seen[FIRST_WORD:])
        except BadAddress:
            return  # it is about to crash
        for address, size, is_write in touched:
            self._watch.check(address, size, is_write, at_entry=True)
        if returns_to not in self._return_addresses:
            self._return_addresses.add(returns_to)
            self._hooks.on_block("return", returns_to, partial(self._leave, returns_to))
            self._process.machine.forget_code(returns_to)
        self._return_points[self._process.pid] = returns_to, sp
        self._hooks.state.in_routine = True

    def _leave(self, address: int) -> None:
        returns_to, sp = self._return_points.get(pid := self._process.pid, (None, 0))
        if returns_to == address and RETURN_FORMAT.unpack_from(self._hooks.record)[0] >= sp:
            del self._return_points[pid]
            self._hooks.state.in_routine = False
