"""Plain calls of an allocator that nobody judges, to learn something about it."""

from collections.abc import Callable

from brklab._allocator.call import Function, Role
from brklab._checks.traits import Request, Stopped
from brklab._process.caller import Caller

_MISS_LIMIT, _SBRK_LIMIT, _FIRST_INSTALMENT = 200_000, 5000, 50_000


class CallerProbe:
    """A `Probe` that makes at most `limit` calls. `died` says that one did not come back,
    and `hangs` counts those that ran out of instructions.
    """

    def __init__(self, caller: Caller, budget: Callable[[], int], limit: int) -> None:
        self._caller, self._budget, self._limit = caller, budget, limit
        self._allocator = caller.process.allocator
        self.calls, self.hangs, self.died = 0, 0, False

    def legal(self, size: int) -> int:
        """The nearest size that may be asked for."""
        allocator = self._allocator
        largest = min(allocator.functions["alloc"].largest("size"), allocator.max_size or size)
        return max(min(size, largest), allocator.min_size)

    def call(self, function: Function | None, request: Request, pointer: int = 0) -> int:
        self.calls, machine = self.calls + 1, self._caller.process.machine
        if self.calls == 1:
            self._first_misses = machine.tlb_misses
        # A list that grows by a page with each call takes minutes to walk so often.
        is_slow = machine.tlb_misses - self._first_misses > _MISS_LIMIT
        if function is None or self.calls > self._limit or is_slow:
            raise Stopped
        values: dict[Role, int] = {"size": request.size, "pointer": pointer}
        if request.alignment:
            values["alignment"] = request.alignment
        if (result := self._caller.call(function, values, self._instalments())) is None:
            self.died |= not self._caller.gave_up
            self.hangs += self._caller.ran_out
            raise Stopped
        return result

    def _instalments(self) -> Callable[[], int]:
        """The budget, a part at a time: a loop that calls sbrk would take a minute to spend it."""
        process, given = self._caller.process, 0
        first = process.sbrk_calls

        def so_far() -> int:
            nonlocal given
            if process.sbrk_calls - first < _SBRK_LIMIT:
                given = min(2 * given or _FIRST_INSTALMENT, self._budget())
            return given

        return so_far

    def take(self, request: Request) -> int:
        function = self._allocator.functions.get("memalign" if request.alignment else "alloc")
        partial = request.alignment and request.size % request.alignment
        if self.legal(request.size) != request.size or (
            partial and function and function.needs_whole_multiples
        ):
            return 0
        return self.call(function, request)

    def give_back(self, block: int, request: Request) -> None:
        self.call(self._allocator.functions.get("free"), request, block)
