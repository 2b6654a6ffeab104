"""Learning how a guest's own sbrk behaves, by calling it on a machine that is then thrown away.

Nothing in a file says where its sbrk starts, where it means to stop or how it rounds. Without
that, a correct sbrk with a limit of its own could not be told from one that passes the board's.
"""

from bisect import bisect_left
from functools import partial

from msgspec import Struct

from brklab._allocator.call import Function, Role
from brklab._allocator.model import Allocator
from brklab._allocator.signature import ROLES
from brklab._checks.rules.sbrk import FAILURE
from brklab._image.model import Image
from brklab._kernel.host import PLAN9_BRK
from brklab._loader.loading import constructors, load_image, prepare_cpu, thread_set_up
from brklab._machine.convention import C
from brklab._machine.cpu import TOOL_SIZE, Machine, Stop
from brklab._machine.memory import READ_WRITE, Memory
from brklab._words import PAGE, page_down

_BUDGET = 1_000_000
_LARGEST_GRAIN = 64 << 10
_LARGEST_REQUEST = 0x7FFF0000
_STACK = 4 * PAGE


class Behaviour(Struct, frozen=True):
    """`reach` is the highest break that it grants, or None if it refuses nothing.

    An sbrk `on_kernel` gets its memory by `brk_`. One that `follows_sp` stops at the stack pointer.
    """

    start: int
    grain: int
    on_kernel: bool = False
    reach: int | None = None
    follows_sp: bool = False


def probe_sbrk(image: Image, allocator: Allocator, stack_top: int) -> Behaviour | None:
    """None if it gives no memory at all, even after the constructors and init calls."""
    plain = [
        function
        for function in allocator.init
        if all(isinstance(argument, int) for argument in function.arguments)
    ]
    probe = _Probe(image, allocator, stack_top)
    return probe.learn([]) or probe.learn([*constructors(image), *plain])


class _Probe:
    def __init__(self, image: Image, allocator: Allocator, stack_top: int) -> None:
        assert allocator.sbrk
        self._image, self._sbrk, self._stack_top = image, allocator.sbrk, stack_top
        tool, stack = image.target.memory.tool, (max(stack_top - _STACK, 0), stack_top)
        loaded = [(load.address, load.end) for load in image.loads]
        self._memory = Memory([*loaded, stack, (tool, tool + TOOL_SIZE)])
        self._memory.protect(*stack, READ_WRITE)
        self._machine = machine = Machine(image.target, image.model, self._memory)
        prepare_cpu(machine, image)
        self._registers = machine.save()
        self._on_kernel = False
        self._set_up: list[Function] = []
        machine.on_trap(self._trap)
        for address, value in allocator.stubs:
            machine.on_code(address, partial(C.return_now, machine, value))

    def _trap(self, number: int) -> None:
        if self._image.system == "plan9" and number == self._image.target.traps.plan9:
            self._on_kernel |= self._machine.result == PLAN9_BRK
            self._machine.set_result(0)
        else:
            self._machine.stop()

    def _reset(self) -> None:
        for load in self._image.loads:
            self._memory.zero(load.address + len(load.data), load.end)
        load_image(self._memory, self._image)
        self._machine.restore(self._registers)
        for function in (*thread_set_up(self._image), *self._set_up):
            self._run(function, 0)

    def _run(self, function: Function, size: int, lower_sp: int = 0) -> Stop:
        machine = self._machine
        values: dict[Role, int] = dict.fromkeys(ROLES.values(), machine.scratch)
        values["size"] = size
        function.prepare_call(machine, values, self._stack_top - lower_sp)
        return machine.run(function.address, _BUDGET)

    def _answer(self, size: int) -> int:
        """0 for any kind of failure."""
        returned = self._run(self._sbrk, size).reason == "returned"
        return self._machine.result % FAILURE * returned

    def _grants(self, start: int, size: int, lower_sp: int = 0) -> bool:
        """There is no heap here, so an sbrk that clears what it grants ends in a stray store."""
        self._reset()
        stop = self._run(self._sbrk, size, lower_sp)
        if stop.reason == "memory":
            return stop.access == "write" and page_down(start) <= stop.address < start + size
        return stop.reason == "returned" and self._machine.result not in (0, FAILURE)

    def learn(self, set_up: list[Function]) -> Behaviour | None:
        self._set_up = set_up
        self._reset()
        query, first, second, third = (self._answer(size) for size in (0, 1, 1, 1))
        if not (start := query or first):
            return None
        grain = third - second if second and third else PAGE
        grain = grain if 0 < grain <= _LARGEST_GRAIN and grain.bit_count() == 1 else 1
        if self._on_kernel:
            return Behaviour(start, grain, on_kernel=True)
        # Doubling first, because a comparison that overflows grants the largest sizes again.
        sizes = [*(1 << power for power in range(4, 31)), _LARGEST_REQUEST]
        refused = next((size for size in sizes if not self._grants(start, size)), None)
        if refused is None:
            return Behaviour(start, grain)
        most = bisect_left(range(1, refused), True, key=lambda size: not self._grants(start, size))
        follows_sp = most > 0 and not self._grants(start, most, lower_sp=grain + 256)
        return Behaviour(start, grain, reach=start + most, follows_sp=follows_sp)
