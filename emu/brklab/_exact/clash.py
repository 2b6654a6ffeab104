"""The word that two callers fought over, and which of their lines is to blame."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from brklab._allocator.go_variables import GO_VARIABLES
from brklab._checks.catalog import CHECKS
from brklab._checks.findings import Finding
from brklab._checks.heap import HeapState
from brklab._exact.observer import Attempt, Observer
from brklab._image.model import demangled
from brklab._loader.linker_symbols import array_at
from brklab._process.points import indivisible_code, is_shared
from brklab._process.process import Process
from brklab._trace.events import Brk, Call, Clash, Event, Interruption, Stack

_USE_LIMIT = 20_000
_THE_BREAK = 0
"""The kernel's break is treated as a word at this address."""


class _Use(NamedTuple):
    """The `order`th access. `turn` is 0 before the interruption, 1 for the second caller, and 2
    for the first one afterwards. It was `guarded` if that caller held a lock.
    """

    order: int
    turn: int
    stores: bool
    guarded: bool
    call: Call
    stack: Stack


class _Fight(NamedTuple):
    """The few `uses` of one word that tell how two callers got in each other's way, in order."""

    address: int
    uses: list[_Use]

    @property
    def rank(self) -> tuple[bool, bool, bool, int]:
        """The likeliest cause is a word that was used with no lock, and changed once read."""
        first, turns = self.uses[0], {use.turn for use in self.uses}
        nearness = -first.order if first.turn else first.order
        unguarded = not all(use.guarded for use in self.uses)
        return unguarded, len(turns) == 3, not first.stores, nearness

    @property
    def culprit(self) -> _Use:
        return min(self.uses, key=lambda use: (use.guarded, use.turn == 1, use.order))


def _conflicting(uses: list[_Use]) -> list[_Use]:
    """Of one word's: the first caller's last before the interruption, and then each caller's first
    store and first use with no lock. Two loads are no conflict.
    """
    first, second = ([use for use in uses if (use.turn == 1) is side] for side in (False, True))
    chosen: list[_Use] = []
    for own, others in (first, second), (second, first):
        rivals = [use for use in own if others and (use.stores or any(o.stores for o in others))]
        later = [use for use in rivals if use.turn]
        chosen += [use for use in rivals if not use.turn][-1:]
        chosen += [use for use in later if not use.guarded][:1]
        chosen += [use for use in later if use.stores][:1] or later[:1]
    return sorted({use.order: use for use in chosen}.values())


class ClashWatch(Observer):
    """It records both callers' accesses to shared memory, for as long as a call is interrupted.

    `let_go` is where the first caller last came to hold no lock, before the interruption.
    """

    def begin(self, process: Process, heap: HeapState) -> None:
        self.process, self._is_indivisible = process, indivisible_code(process)
        self.interruption: Interruption | None = None
        self._uses = defaultdict[int, list[_Use]](list)
        self._calls: list[Call] = []
        self._hooks: list[int] = []
        self._early_hooks: list[int] = []
        self._count = self._guarded_at = 0
        self.let_go = Stack()
        process.listeners.append(self._observe)

    def before_call(self, attempt: Attempt) -> None:
        if attempt.role and attempt.call not in self._calls:
            self._calls.append(attempt.call)
            self._locks = attempt.locks
        if attempt.role == "first" and not self.interruption:
            machine = self.process.machine
            self._hooks += [
                machine.on_access("read", 0, 1 << 32, partial(self._access, False)),
                machine.on_access("write", 0, 1 << 32, partial(self._access, True)),
            ]
            self._early_hooks.append(machine.on_instructions(self._instruction, 0, 1 << 32))
            machine.flush_code()
            machine.flush_tlb()

    def after_call(self, attempt: Attempt) -> None:
        if attempt.role == "first":
            self.process.machine.remove_hooks(self._hooks)

    def _observe(self, event: Event) -> None:
        if isinstance(event, Interruption):
            self.interruption = event
            self.process.machine.remove_hooks(self._early_hooks)
        elif isinstance(event, Brk) and self._hooks:
            self._note(_THE_BREAK, True, event.stack)

    def _instruction(self, pc: int) -> None:
        if self._is_indivisible(pc):
            return
        if self._locks.is_guarded:
            self._guarded_at = pc
        elif self._guarded_at:
            self.let_go, self._guarded_at = self.process.image.sites(self._guarded_at), 0

    def _access(self, stores: bool, address: int, _size: int, _value: int) -> None:
        if is_shared(self.process, address):
            self._note(address & -4, stores, self.process.stacks.of_access())

    def _note(self, address: int, stores: bool, stack: Stack) -> None:
        locks = self._locks
        own = [at for at, site in enumerate(stack) if not self._is_indivisible(site.pc)]
        turn = 1 if locks.caller else 2 * bool(self.interruption)
        call, stack = self._calls[-locks.caller], stack[own[0] :] if own else stack
        self._uses[address].append(_Use(self._count, turn, stores, locks.is_guarded, call, stack))
        self._count += 1
        if self._count == _USE_LIMIT:
            self.process.machine.remove_hooks(self._hooks)

    def fight(self) -> _Fight | None:
        fights = (_Fight(address, _conflicting(uses)) for address, uses in self._uses.items())
        return max((each for each in fights if each.uses), key=lambda f: f.rank, default=None)

    def name_of(self, address: int) -> str:
        if address == _THE_BREAK:
            return "the break"
        image, allocator = self.process.image, self.process.allocator
        if go := allocator.go:  # its symbols have no sizes, if it has any
            addresses = allocator.cursor, go.high_water, go.free_list, go.lock
            if address in addresses:
                return GO_VARIABLES[addresses.index(address)]
        elif variable := array_at(image, address):
            offset = address - variable.address
            return demangled(variable.name) + f"+{offset}" * bool(offset)
        return f"the heap's word at {address:#x}"


def _caption(use: _Use) -> str:
    who = "the second caller's" if use.turn == 1 else "the first caller's"
    does = f"{'writes' if use.stores else 'reads'} it{' with no lock' * (not use.guarded)}"
    return f"{who} {use.call.entry.function} {does}"


def as_race(symptom: Finding, watch: ClashWatch) -> tuple[Finding, Clash | None]:
    """A failure that only the interruption explains, with its place moved to the cause."""
    assert watch.interruption
    first, stack = watch.interruption.call, watch.interruption.stack
    evidence, called, clash = symptom._evidence, first.entry.function, None
    label, related = "the call is interrupted here", [("it showed here", evidence.stack)]
    details = [f"These calls pass in every order. Interleaved, they break `{symptom.check}`."]
    if fight := watch.fight():
        culprit, word = fight.culprit, watch.name_of(fight.address)
        uses = tuple((_caption(use), use.stack[:1]) for use in fight.uses)
        stack, called = culprit.stack or stack, culprit.call.entry.function
        how = "under a lock that is then let go" if culprit.guarded else "with no lock held"
        label = f"this {'writes' if culprit.stores else 'reads'} {word} {how}"
        at = "" if word.startswith("the ") else f" ({fight.address:#x})"
        details.append(f"The two callers fought over {word}{at}. In order:")
        let_go = [("the first caller had let its lock go", watch.let_go)] * bool(watch.let_go)
        related = [*uses, *let_go, *related[: CHECKS[symptom.check].stops_guest]]
        clash = Clash(first.step, fight.address, word, uses)
    evidence = replace(
        evidence,
        blamed_step=fight.culprit.call.step if fight else first.step,
        stack=stack,
        label=label,
        function_called=called,
        details=(*evidence.details, *details),
        related=tuple(related),
    )
    message = f"when {first.entry.function} is interrupted, {symptom.message}"
    site = stack[0] if stack else first.entry
    return Finding("race", message, site.function, site.file, site.line, _evidence=evidence), clash
