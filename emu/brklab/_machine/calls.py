"""Following the calls that a guest makes: a function's entry, and the return that matches it."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Generic, NamedTuple, TypeVar

from brklab._machine.convention import return_point
from brklab._machine.cpu import Machine

State = TypeVar("State")


class _ReturnPoint(NamedTuple):
    address: int
    sp: int


class CallHooks(Generic[State]):
    """The calls in progress, at most one for each `thread`, with what their owner keeps of each.

    `returned` gets that state at the call's return address. `hook` places a hook at an address.
    Unless the `stack_moves` during calls, a return counts only if it gives back the caller's sp.
    """

    def __init__(
        self,
        machine: Machine,
        returned: Callable[[State], None],
        *,
        thread: Callable[[], Hashable] = lambda: 0,
        hook: Callable[[int, Callable[[], None]], object] | None = None,
        stack_moves: bool = False,
    ) -> None:
        self._machine, self._returned, self._thread = machine, returned, thread
        self._hook, self._stack_moves = hook or machine.on_code, stack_moves
        self.open: dict[Hashable, State] = {}
        self._return_points: dict[Hashable, _ReturnPoint] = {}
        self._hooked: set[int] = set()

    def on_call(self, address: int, enter: Callable[[], State | None]) -> None:
        """`enter` runs at the function's first instruction, and gives None to ignore the call."""
        self._hook(address, partial(self._enter, enter))

    def _enter(self, enter: Callable[[], State | None]) -> None:
        if (state := enter()) is None:
            return
        thread, point = self._thread(), _ReturnPoint(*return_point(self._machine))
        self.open[thread], self._return_points[thread] = state, point
        if point.address not in self._hooked:
            self._hooked.add(point.address)
            self._hook(point.address, partial(self._leave, point.address))
            self._machine.forget_code(point.address)

    def _leave(self, address: int) -> None:
        if not self.open or (thread := self._thread()) not in self.open:
            return
        point = self._return_points[thread]
        if point.address == address and (self._stack_moves or self._machine.sp >= point.sp):
            del self._return_points[thread]
            self._returned(self.open.pop(thread))
