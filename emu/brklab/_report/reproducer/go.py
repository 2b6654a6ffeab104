"""A finding in Go's arena as a Go program, which makes its calls on the runtime that it has."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from brklab._allocator.call import Function, Role
from brklab._checks.findings import Finding
from brklab._image.plan9_abi import plan9_abi
from brklab._loader.guest import Guest
from brklab._report.reproducer.prototypes import NoReproducer
from brklab._report.templates import render
from brklab._text import printable
from brklab._trace.ops import Op, format_size
from brklab._trace.script import unrolled
from brklab._trace.steps import Step, format_step
from brklab._words import PAGE, page_up, signed

_STEP_LIMIT = 2000


def _name(function: Function) -> str:
    return function.name.removeprefix("runtime.")


def _declaration(function: Function) -> str:
    """Every argument and result is one word, or a string of two, so all can be uintptr."""
    names = (role if isinstance(role, str) else "_" for role in function.arguments)
    results = " (uintptr, uintptr)" if function.gives_size else " uintptr"
    return f"{_name(function)}({', '.join(names)} uintptr){results * bool(function.mask)}"


class _Calls:
    """The writer of one program's calls. It records the functions and the blocks that they use."""

    def __init__(self, guest: Guest) -> None:
        self._functions = guest.allocator.functions
        self.declarations: dict[str, str] = {}
        self.blocks: dict[str, int] = {}

    def call(self, op: Op, **values: str) -> str:
        if (function := self._functions.get(op)) is None:
            raise NoReproducer(f"this runtime has no function for {op}")

        def spell(role: Role | int, _word: str) -> str:
            return {**values, "scratch": "uintptr(unsafe.Pointer(&stat))"}.get(str(role), str(role))

        self.declarations.setdefault(_name(function), _declaration(function))
        return f"{_name(function)}({', '.join(spell(*each) for each in function.spelled)})"

    def _block(self, name: str) -> str:
        return f"blocks[{self.blocks.setdefault(name or f'#{len(self.blocks)}', len(self.blocks))}]"

    def statements(self, step: Step) -> Iterator[str]:
        size, alignment = format_size(step.size), format_size(step.alignment)
        yield f"// {printable(format_step(step))}"
        if step.op == "free":
            yield f"{self._block(step.block)}.free()"
        elif step.op == "split":
            yield f"{self._block(step.block)}.split({size}, &{self._block(step.name)})"
        elif step.op == "reserve_aligned":
            call = self.call(step.op, size=size, alignment=alignment)
            yield f"{self._block(step.name)}.gotAligned({size}, {alignment})({call})"
        elif step.op in ("alloc", "reserve", "reserve_at"):
            hint = f"bloc{signed(step.distance):+}" if step.distance else "bloc"
            call = self.call(step.op, size=size, hint=hint)
            yield f"{self._block(step.name)}.got({call}, {size}, page)"
        else:
            raise NoReproducer(f"a Go program cannot make the step {step.op}()")


def go_reproducer(finding: Finding, guest: Guest, steps: Sequence[Step]) -> str:
    """The Go source. Raises NoReproducer, with the reason."""
    image, arena, calls = guest.image, guest.allocator.go, _Calls(guest)
    if not (arena and arena.high_water and arena.free_list and arena.lock):
        raise NoReproducer("this runtime lacks one of blocMax, memFreelist and memlock")
    made = [step for _, step in islice(unrolled(steps), _STEP_LIMIT + 1)]
    if len(made) > _STEP_LIMIT:
        raise NoReproducer(f"it takes more than {_STEP_LIMIT:,} steps; `brklab fuzz` finds fewer")
    body = [line for step in made for line in calls.statements(step)]
    alignment = max(PAGE, *(step.alignment for step in made))
    settings = plan9_abi(image.target.name).go.environment
    return render(
        "reproducer/program.go.jinja",
        heading=printable(
            f"{finding.check} in {finding.function}: {finding.message}. "
            f"Seen in {Path(image.name).name} on {image.target.name}, after the calls below."
        ),
        environment=" ".join(f"{name}={value}" for name, value in settings.items()),
        alignment=alignment,
        start=page_up(guest.layout.start),
        one_page=calls.call("alloc", size="page"),
        free=calls.call("free", pointer="old.start", size="old.size"),
        body=body,
        blocks=len(calls.blocks),
        declarations=calls.declarations,
    )
