"""Following a fault back from where it showed to where the allocator's state went wrong."""

from collections.abc import Iterator

from msgspec.structs import replace

from brklab._blame.cure import CureSearch
from brklab._blame.flow import Flow, Node, causes, nearest_loads
from brklab._blame.instructions import Blame
from brklab._checks.catalog import CHECKS, Selection
from brklab._checks.findings import Finding
from brklab._errors import BrklabError
from brklab._exact.replay import Replayer
from brklab._exact.session import Session
from brklab._loader.guest import Guest
from brklab._trace.case import DIRT, Case
from brklab._trace.script import makes_more_than
from brklab._words import MIB, PAGE

_CALL_LIMIT, _LIMIT = 40, 16 * MIB
_BUDGET = 100_000
_SLOW_CHECKS = "lost-memory", "statistics", "no-progress"
_BESIDE_THE_BLOCKS = "corruption", "over-read", "not-zeroed", "last-block-free", "errno"
"""Faults that say nothing against the addresses that calls returned."""
_HEADER = 64
_DIRTY_WORD = int.from_bytes(bytes([DIRT]) * 4)


class Origin:
    """One finding's case, made again with every instruction recorded."""

    def __init__(self, finding: Finding, guest: Guest, case: Case) -> None:
        self._finding, self._evidence = finding, finding._evidence
        self._guest = replace(guest, call_budget=_BUDGET)
        limit = case.conditions.limit
        conditions = replace(case.conditions, limit=_LIMIT if limit is None else limit)
        self._case = replace(case, steps=case.steps[: len(finding.steps)], conditions=conditions)
        reach = (conditions.limit or 0) + conditions.offset
        usual = Selection().counted(guest.allocator.contract, driven=True)
        counted = usual - set(_SLOW_CHECKS) | {finding.check}
        self._replayer = Replayer(self._guest, counted, reach, prepare=self._take)
        self._watch = False

    def _take(self, session: Session) -> None:
        self._session = session

    def _fails(self, *observers: Flow) -> bool:
        try:
            run = self._replayer.replay(self._case, observers, watch=self._watch, stacks=False).run
        except BrklabError:  # such as an init call that refuses this heap's size
            return False
        return any(each.check == self._finding.check for each in run.findings)

    def record(self) -> bool:
        """Whether the case is short enough, and fails again."""
        if makes_more_than(self._case.steps, _CALL_LIMIT):
            return False
        # Start-up runs only once, and so is left out of the record.
        if not self._fails():
            self._watch = CHECKS[self._finding.check].needs_hooks
            if not (self._watch and self._fails()):
                return False
        self._session.caller.init_budget = 10 * _BUDGET
        self._flow = Flow(self._session)
        self._flow.start()
        fails = self._fails(self._flow)
        self._flow.stop()
        return fails and bool(self._flow.nodes)

    def _last_test(self, end: int) -> Node | None:
        return next((node for node in reversed(self._flow.nodes[:end]) if node.compares), None)

    def _seeds(self) -> list[Node | None]:
        """The instructions at which the fault showed."""
        flow, evidence = self._flow, self._evidence
        end = flow.ends.get(evidence.blamed_step, len(flow.nodes))
        if evidence.query and "out" in evidence.query.arguments:
            return [next((s.node for s in reversed(flow.stores) if s.new == evidence.extent), None)]
        if evidence.query:
            return [flow.answers.get(evidence.query.name)]
        if CHECKS[self._finding.check].stops_guest:
            is_access = evidence.address is not None
            return [flow.nodes[-1] if is_access else self._last_test(len(flow.nodes))]
        if evidence.stack and evidence.stack[0].offset:
            # A caller's site is the last byte of its call.
            pc = evidence.stack[0].pc
            return [next((n for n in reversed(flow.nodes[:end]) if 0 <= pc - n.pc < 8), None)]
        return [flow.results.get(evidence.blamed_step), self._last_test(end)]

    def _suspects(self) -> Iterator[Node]:
        """What the fault was worked out from; then all else, the latest first."""
        flow = self._flow
        last = max(self._evidence.step, self._evidence.blamed_step)
        yield from causes(self._seeds())
        yield from (node for node in reversed(flow.nodes) if node.step == last)
        yield from reversed(flow.nodes)

    def evident(self) -> Blame | None:
        """Where the fault came of a word of dirty memory, or a lost block's last link went."""
        if self._finding.check == "lost-memory":
            return self._last_link() if self._evidence.address is not None else None
        is_told = self._case.conditions.dirty and self._flow.whole
        for node in causes(self._seeds()) if is_told else ():
            if any(load.value == _DIRTY_WORD and not load.writer for load in node.loads):
                return Blame(self._flow.stack_of(node), "this reads memory that was never set up")
        return None

    def cure(self) -> Blame | None:
        # Too many wrong changes make a figure pass for a stub, or a lost block come back.
        is_lost = self._finding.check == "lost-memory" and self._evidence.address is not None
        if is_lost or self._finding.check == "statistics":
            return None
        process = self._session.process
        search = CureSearch(self._guest, self._case, self._replayer, process, watch=self._watch)
        check, shown = self._finding.check, self._evidence.stack
        # An assertion that fails, or a loop that never ends, need not be reached once all is well.
        is_seen = shown and shown[0].offset and not CHECKS[check].stops_guest
        at, same_blocks = shown[0].pc if is_seen else 0, check in _BESIDE_THE_BLOCKS
        if (cure := search.find(self._suspects(), at, same_blocks=same_blocks)) is None:
            return None
        label = f"the case passes if `{cure.variant.was}` here is `{cure.variant.now}`"
        return Blame(self._flow.stack_of(cure.node), label, is_guess=True)

    def _blame(self, node: Node, what: str) -> Blame:
        when = f"step {node.step}" if node.step else "set-up"
        return Blame(self._flow.stack_of(node), f"in {when}, {what}", is_guess=True, step=node.step)

    def state(self) -> Blame | None:
        """The store that the failing code relied on, where that seems to be the cause."""
        check, evidence, flow = self._finding.check, self._evidence, self._flow
        if check in ("lost-memory", "hang") or not flow.whole:
            return None
        loads = nearest_loads(seeds := self._seeds())
        if check == "statistics":
            return self._count(causes(seeds))
        if evidence.query:
            answer = seeds[0] and Blame(flow.stack_of(seeds[0]), "this gives the usable size")
            return answer or None
        if check in ("crash", "abort"):
            # An empty list or a small count is an ordinary state, which the code must cope with.
            loads = [(node, load) for node, load in loads if load.value >= PAGE][:1]
        elif check not in ("overlap", "out-of-bounds", "alignment") or evidence.stack[0].offset:
            return None
        elif check == "overlap" and len(loads := nearest_loads(seeds[:1])) > 1:
            return None  # the call worked the address out for itself
        earlier = [each.writer for _, each in loads if each.writer]
        earlier = [node for node in earlier if node.step < evidence.step or check == "abort"]
        if not earlier:
            return None
        return self._blame(max(earlier, key=lambda n: n.index), "this stored what the call used")

    def _count(self, nodes: list[Node]) -> Blame | None:
        """A block's size is known when it is freed, so a wrong count is more often made before."""
        storing = {store.node for store in self._flow.stores}
        counts = [node for node in nodes if node in storing and node is not nodes[0]]
        before = [node for node in counts if node.step < self._evidence.step]
        return next(
            (self._blame(node, "this went into the figure") for node in before or counts), None
        )

    def _last_link(self) -> Blame | None:
        """The store that overwrote the last pointer to a lost block."""
        start, step = self._evidence.address or 0, self._evidence.blamed_step
        # The list may point at the block or at its header.
        near = (s.new for s in self._flow.stores if s.node.step == step and s.new <= start)
        pointer, links, dropped = max(near, default=0), set[int](), None
        for node, address, old, new in self._flow.stores if start - pointer <= _HEADER else ():
            if new == pointer:
                links.add(address)
            elif old == pointer and address in links:
                links.remove(address)
                dropped = node if not (links or 0 < node.step < step) else dropped
        if dropped is None:
            return None
        label = "this overwrites the last link to the block"
        return Blame(self._flow.stack_of(dropped), label, is_guess=True)
