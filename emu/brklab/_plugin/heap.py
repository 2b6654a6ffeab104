"""An allocator that Python calls. Each call becomes a step of a script, and is judged at once."""

from operator import index

from msgspec.structs import replace

from brklab._api.options import Options, request_for
from brklab._api.outputs import guarding
from brklab._api.replay import UNEXPLAINED_DEATH, guest_output
from brklab._blame import explain
from brklab._checks.findings import Result
from brklab._errors import BrklabError
from brklab._exact.fills import WritableFills
from brklab._exact.replay import Replayer
from brklab._loader.guest import require_allocator
from brklab._plugin.failures import frameless, require_pass
from brklab._trace.blocks import Block
from brklab._trace.case import Case
from brklab._trace.ops import StepOp
from brklab._trace.steps import Step, block_name, format_step
from brklab._words import WORD_MAX


def _word(value: int) -> int:
    if not 0 <= (number := index(value)) <= WORD_MAX:
        raise BrklabError(f"{number} does not fit in an unsigned 32-bit word")
    return number


class Heap:
    """What the `brklab_heap` fixture gives. Blocks are addresses, and 0 is NULL.

    A call that breaks a rule raises AssertionError with the finding. A mistake of the test's own,
    such as a double free, raises BrklabError and never reaches the allocator.
    """

    def __init__(self, guest: str, options: Options) -> None:
        with guarding() as self._guard:
            self._request = request = request_for(guest, options)
            [loaded] = request.load()
        require_allocator(loaded)
        counted = request.counted(loaded)
        self._fills = WritableFills()
        replayer = Replayer(loaded, counted, output=guest_output())
        self._session = replayer.begin(request.case(), [self._fills])
        self._judge = self._session.judge
        self._steps: list[Step] = []
        self._named = self._reported = 0
        self._check()

    def __repr__(self) -> str:
        return f"<Heap of {self._session.guest.image.name} on {self.target}>"

    @property
    def target(self) -> str:
        return self._session.guest.image.target.name

    @property
    def brk(self) -> int:
        """The kernel's break."""
        return self._session.process.segment.top

    @frameless
    def alloc(self, size: int) -> int:
        return self._allocate("alloc", size)

    @frameless
    def calloc(self, count: int, size: int) -> int:
        return self._allocate("calloc", size, count)

    @frameless
    def memalign(self, alignment: int, size: int) -> int:
        return self._allocate("memalign", size, alignment)

    @frameless
    def realloc(self, block: int, size: int) -> int:
        return self._allocate("realloc", size, old=self._block_at(block, "realloc"))

    @frameless
    def free(self, block: int) -> None:
        if old := self._block_at(block, "free"):
            self._fills.soil(old)
        self._make(Step("free", block=old.name if old else ""))

    @frameless
    def refuse_brk(self) -> None:
        """Make the next attempt to grow the break fail."""
        self._make(Step("refuse_brk"))

    @frameless
    def read(self, address: int, size: int) -> bytes:
        """The bytes must lie inside one live block."""
        if not size:
            return b""
        self._block_around(address, size, "read")
        return self._session.process.memory.read(address, size)

    @frameless
    def write(self, address: int, data: bytes) -> None:
        """The bytes must lie inside one live block. Later calls must leave them as they are."""
        if data := bytes(memoryview(data)):
            block = self._block_around(address, len(data), "write")
            self._fills.write(block, address - block.start, data)

    def _block_at(self, address: int, action: str) -> Block | None:
        block = self._judge.heap.blocks.at(_word(address))
        if address and block is None:
            raise BrklabError(f"{action} of {address:#x}, where no live block starts")
        return block

    def _block_around(self, address: int, size: int, action: str) -> Block:
        end = _word(address) + _word(size)
        for block in self._judge.heap.blocks.touching(address, end):
            if block.start <= address and end <= block.end:
                return block
        raise BrklabError(f"{action} of {address:#x} to {end:#x}, which no one live block holds")

    def _allocate(self, op: StepOp, size: int, extra: int = 0, old: Block | None = None) -> int:
        step = Step(op, _word(size), block_name(self._named), old.name if old else "", _word(extra))
        self._named += 1
        return self._make(step)

    def _make(self, step: Step) -> int:
        if not self._session.alive:
            raise BrklabError("the allocator has died, and can take no more calls")
        result = self._session.make(step)
        self._steps.append(step)
        self._check()
        return result or 0

    def _check(self) -> None:
        session, steps = self._session, self._steps
        new = list(self._judge.findings.values())[self._reported :]
        if (session.alive or session.gave_up) and not new:
            return
        self._reported += len(new)
        lines, guest = tuple(map(format_step, steps)), session.guest
        case = self._request.case(Case(tuple(steps)))
        with self._guard.active():
            findings = tuple(explain(replace(f, steps=lines), guest, case) for f in new)
            run = self._request.finish(replace(self._judge.summary(), findings=findings), guest)
        if not session.alive and not run.findings:
            run = replace(run, failure=UNEXPLAINED_DEATH)
        require_pass(Result((run,)))
