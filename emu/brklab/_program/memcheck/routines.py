"""The C library's string and memory functions, which are checked by what they promise to touch.

Their code reads whole words and vectors, past the end of what it needs. So each call is checked
once, at its entry, and its own accesses are not.
"""

import re
from collections.abc import Callable
from functools import partial

from brklab._machine.memory import BadAddress
from brklab._machine.native import FIRST_WORD, NativeHooks, call_format
from brklab._process.process import Process
from brklab._program.memcheck.accesses import AccessWatch
from brklab._program.memcheck.promises import Promises, Touched
from brklab._program.memcheck.shadow import Shadow

_ARGUMENTS = call_format(4)
_VARIANT = re.compile(
    r"_*(?:GI_+)?(?P<name>aeabi_mem(?:set|clr)|(?:aeabi_)?[a-z]+)"
    r"(?:[48]|(?:_chk)?(?:_l)?(?:_(?:ia32|s?sse\d|avx|neon|vfp|arm|nonascii)\w*)?)"
)


class RoutineWatch:
    """The hooks on those functions, and on each variant that a library chooses among."""

    def __init__(
        self, process: Process, hooks: NativeHooks, watch: AccessWatch, shadow: Shadow
    ) -> None:
        self._process, self._hooks, self._watch = process, hooks, watch
        self._first_unknown, self._pid = shadow.first_unknown, process.pid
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
        """Each proc may be inside a routine of its own."""
        state = self._hooks.state
        self._return_points[self._pid] = state.in_routine, state.routine_sp
        self._pid = self._process.pid
        state.in_routine, state.routine_sp = self._return_points.pop(self._pid, (0, 0))

    def _enter(self, touches: Callable[..., Touched]) -> None:
        hooks, seen = self._hooks, _ARGUMENTS.unpack_from(self._hooks.record)
        try:
            touched = touches(*seen[FIRST_WORD:])
        except BadAddress:
            return  # it is about to crash
        for address, size, is_write in touched:
            if self._first_unknown(address, address + size) >= 0:
                self._watch.check(address, size, is_write, at_entry=True)
        if (returns_to := seen[1]) not in self._return_addresses:
            self._return_addresses.add(returns_to)
            hooks.on_block("routine_return", returns_to)
            self._process.machine.forget_code(returns_to)
        hooks.state.in_routine, hooks.state.routine_sp = returns_to, seen[2]
