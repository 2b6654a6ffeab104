"""The checks by name: what each means, and where it applies."""

import difflib
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from brklab._errors import BrklabError
from brklab._trace.case import Case
from brklab._trace.events import ARENAS, Contract

Clue = Literal["wrapped", "chosen", "uncleared", "copied", "gave-up", "busiest"]
"""What to look for among a call's instructions, to find the line to blame."""

Feature = Literal[
    "break", "cursor", "plan9-break", "watched-sbrk", "zeroed-blocks", "checked-alignment",
    "free-list", "lock", "throwing-new", "reuse", "figures", "bounded-memory", "reserved-stack",
    "second-caller",
]  # fmt: skip
"""What a guest may have or lack, and some check is about."""


class Check(Struct, frozen=True):
    """One rule by name: its texts, where it applies, and how the rest of brklab treats it."""

    name: str
    rule: str
    cause: str
    remedy: str
    contracts: tuple[Contract, ...]
    """It counts by default under these."""
    opt_in: tuple[Contract, ...] = ()
    """Under these, it counts only when `--also`, `--only` or a case names it."""
    about: tuple[Feature, ...] = ()
    """If not empty, it can fire only on a guest that has one of these."""
    driven_only: tuple[Contract, ...] = ()
    """Under these, it can fire only when brklab makes the calls."""
    traced_only: bool = False
    """It can fire only when a whole program makes them."""
    frames: int = 0
    """Findings in one function are kept apart if they differ in so many frames of their stacks."""
    exact_only: bool = False
    """The fast engine has no test for it, so searches rely on their exact cases."""
    provable: bool = False
    """`prove` holds every size to it. Any other check sees only one example of each path."""
    stops_guest: bool = False
    """The call never returns, which is all that the fast engine sees of it."""
    needs_hooks: bool = False
    """A suspect may show its fault only under the memory hooks."""
    final: int = 0
    """If not 0, the rest of its case is only noise. Of two in one call, the lower is the cause."""
    damaging: bool = False
    """A later fault in its case is taken for its consequence."""
    clue: Clue | None = None
    also_shows: tuple[str, ...] = ()
    """What else a reproducer tests, since its machine's memory differs from the emulator's."""
    needs_break: bool = False
    """A reproducer can show it only if it can tell where the heap ends."""


_ALLOCATORS: tuple[Contract, ...] = ("arena", "go", "heap")
_C_ALLOCATORS: tuple[Contract, ...] = ("arena", "heap")
_ALL: tuple[Contract, ...] = (*_ALLOCATORS, "sbrk", "none")
_ANY_DAMAGE = ("bounds", "overlap", "corruption")

_CHECKS = (
    Check(
        "page-rounding",
        "an arena's blocks, cursor and brk requests are page multiples",
        "A size is added to the cursor, or taken from it, before it is rounded to pages.",
        "Start the cursor on a page, and round the size the same way in allocation and free.",
        ARENAS,
        opt_in=("heap",),
        clue="chosen",
        provable=True,
    ),
    Check(
        "last-block-free",
        "freeing the block that ends at the cursor lowers the cursor to its start",
        "The test for the last block compares sizes that were rounded differently.",
        "Round the size exactly as allocation did before comparing its end with the cursor.",
        ARENAS,
        opt_in=("heap",),
        clue="gave-up",
        needs_break=True,
    ),
    Check(
        "live-above-break",
        "every live block lies wholly below the cursor and the break",
        "An inner block passes for the last one, or too much is given back.",
        "Lower the cursor only to the start of free memory that reaches up to it.",
        _ALLOCATORS,
        about=("break", "cursor"),
        also_shows=("overlap",),
        needs_break=True,
        provable=True,
    ),
    Check(
        "overlap",
        "a new block shares no bytes with a live one",
        "Live memory was counted as free: a bad split, a bad merge or a cursor that fell.",
        "Check the sizes recorded at the last split or merge before the failing call.",
        _ALLOCATORS,
        final=3,
        damaging=True,
        clue="chosen",
        provable=True,
    ),
    Check(
        "out-of-bounds",
        "a block lies wholly inside memory that the allocator was granted",
        "A failed brk went unnoticed, or the header or padding was left out of a size.",
        "Check the result of every brk or sbrk, and ask for the padding too.",
        _ALLOCATORS,
        final=2,
        damaging=True,
        clue="chosen",
        also_shows=("bounds",),
        needs_break=True,
        provable=True,
    ),
    Check(
        "size-wrap",
        "a request that cannot fit fails, and changes nothing",
        "Rounding, a header or calloc's product wrapped past 2^32, or a size was cut to fit.",
        "Refuse sizes above what could fit before doing any arithmetic on them.",
        _ALLOCATORS,
        final=1,
        clue="wrapped",
        also_shows=("bounds", "live-above-break"),
        provable=True,
    ),
    Check(
        "alignment",
        "blocks are as aligned as promised, and accesses as aligned as the CPU needs",
        "The start of the break is assumed to be aligned, or a size is not rounded.",
        "Align what sbrk returns, and round every size before splitting.",
        _ALLOCATORS,
        about=("checked-alignment",),
        needs_hooks=True,
        clue="chosen",
        provable=True,
    ),
    Check(
        "not-zeroed",
        "an arena's blocks, and calloc's, are all zero",
        "Reused memory is taken to be as fresh as new pages from the kernel.",
        "Clear memory when it is freed or when it is reused.",
        _ALLOCATORS,
        about=("zeroed-blocks",),
        clue="uncleared",
        provable=True,
    ),
    Check(
        "corruption",
        "the allocator leaves live blocks' bytes alone, and realloc keeps them",
        "A header or link is written at the wrong place, or realloc copies too little.",
        "Check the address of the blamed store against the neighbouring block.",
        _ALLOCATORS,
        driven_only=_ALL,
        needs_hooks=True,
        damaging=True,
        clue="copied",
        provable=True,
    ),
    Check(
        "over-read",
        "the allocator reads no live block that the call does not concern",
        "realloc copies the new size, where the old block is smaller.",
        "Copy the smaller of the old block's usable size and the new size.",
        _ALLOCATORS,
        driven_only=_ALL,
        exact_only=True,
        needs_hooks=True,
    ),
    Check(
        "stray-write",
        "the allocator stores nothing beside its pools and arrays, or above the break",
        "An end marker or a header is placed at the end of the memory, and not before it.",
        "Count the marker, and any bytes skipped for alignment, in the size of the heap.",
        ("heap",),
        about=("bounded-memory",),
        driven_only=_ALL,
        exact_only=True,
        needs_hooks=True,
        provable=True,
    ),
    Check(
        "refused-shrink",
        "an allocation does not ask to lower the break of a shared segment",
        "The cursor fell and the kernel's break did not, so the next request is below the "
        "break. Plan 9 refuses to shrink a segment that procs share, with memory to spare.",
        "Keep a high-water mark, and call brk_ only to raise it.",
        _ALLOCATORS,
        about=("plan9-break",),
        needs_break=True,
    ),
    Check(
        "no-progress",
        "an empty heap with room serves a small request, and freed memory is used again",
        "Set-up leaves no usable block, or free loses memory.",
        "Check the heap's first block, and that free links every block back in.",
        _ALLOCATORS,
        clue="gave-up",
    ),
    Check(
        "null-new",
        "a throwing operator new never returns NULL",
        "It passes on the result of malloc, or of its pool, without testing it.",
        "Throw std::bad_alloc, or abort, when there is no memory.",
        ("heap",),
        about=("throwing-new",),
        provable=True,
    ),
    Check(
        "sbrk-contract",
        "sbrk returns the old break or -1, keeps within its memory, and shrinks back",
        "No limit is checked, failure is reported as NULL, or the increment is unsigned.",
        "Check both bounds before moving the break, and return (void *)-1 on failure.",
        ("heap", "sbrk"),
        about=("watched-sbrk",),
        exact_only=True,
        also_shows=("bounds",),
        provable=True,
    ),
    Check(
        "bad-free",
        "a program frees only live blocks, once, and with the size that it asked for",
        "The program, not the allocator, frees twice or passes a stray pointer.",
        "Follow the block from where it was made to the first free.",
        _ALLOCATORS,
        traced_only=True,
        frames=1,
    ),
    Check(
        "use-after-free",
        "a program neither reads nor writes a block that it has freed",
        "A second pointer to the block outlived the free, or the realloc that moved it.",
        "Free the block after its last use, or clear every pointer to it.",
        (),
        opt_in=_C_ALLOCATORS,
        traced_only=True,
        frames=1,
    ),
    Check(
        "overrun",
        "a program reads and writes only the bytes of a block that it asked for",
        "A size leaves out a terminator or a factor, or an index is off by one.",
        "Compare the size at the allocation with the offset in the finding.",
        (),
        opt_in=_C_ALLOCATORS,
        traced_only=True,
        frames=1,
    ),
    Check(
        "leak",
        "when a program ends, something still points to each block that it has not freed",
        "The last pointer was overwritten, or an early return skips the free.",
        "Follow the block from the blamed line, down every path.",
        (),
        opt_in=_C_ALLOCATORS,
        traced_only=True,
        frames=3,
    ),
    Check(
        "free-list",
        "Go's free list is ordered, merged, page-granular and clear of live blocks",
        "A block was linked in at the wrong place, or was not merged with its neighbour.",
        "Check memFree and memAlloc against the blocks named in the finding.",
        ("go",),
        about=("free-list",),
        final=4,
        damaging=True,
    ),
    Check(
        "lost-memory",
        "freed memory can all be had again, and a heap that merges always merges",
        "A merge is left out, a fit dropped part of the list, or spare memory was not freed.",
        "Merge with both neighbours, keep the rest of the list, and free all that is not returned.",
        ("go", "heap"),
        about=("free-list", "reuse"),
        driven_only=("heap",),
        clue="gave-up",
    ),
    Check(
        "statistics",
        "the figures for free and used bytes are possible, and return when the heap is empty",
        "Allocation counts the request, and free counts the whole block; or a path counts nothing.",
        "Count the same size in both directions, on every path that takes or returns memory.",
        ("heap",),
        about=("figures",),
        driven_only=_ALL,
        exact_only=True,
    ),
    Check(
        "errno",
        "a call that fails for want of memory sets errno to ENOMEM",
        "An early return, such as the test for a size that wraps, skips the assignment.",
        "Set errno on every path that fails.",
        (),
        opt_in=("heap", "sbrk"),
        driven_only=_ALL,
        exact_only=True,
        clue="gave-up",
    ),
    Check(
        "stack-reserve",
        "the break stays below the stack that the linker script reserved",
        "sbrk compares the break with the stack pointer, which a deeper call will lower.",
        "Compare with the bottom of the reserved stack, such as __StackLimit.",
        (),
        opt_in=("heap", "sbrk"),
        about=("reserved-stack",),
        also_shows=("bounds",),
        exact_only=True,
        clue="gave-up",
        provable=True,
    ),
    Check(
        "too-slow",
        "no call takes more instructions than --max-instructions allows",
        "A list is walked from its start, so a call's time grows with the number of blocks.",
        "Keep free blocks in bins by size, and find a block's neighbours from its header.",
        (),
        opt_in=(*_ALLOCATORS, "sbrk"),
        driven_only=_ALL,
        clue="busiest",
    ),
    Check(
        "lock-balance",
        "a call releases each lock and interrupt mask that it takes, and no other",
        "One path returns without unlocking, or locks or unlocks twice.",
        "Follow each path from the lock to the return.",
        _ALLOCATORS,
        about=("lock",),
        driven_only=("arena", "heap"),
        final=5,
    ),
    Check(
        "race",
        "calls that pass one after the other also pass when one interrupts another",
        "Shared state is read before the lock is taken, or used after it is released.",
        "Hold one lock from the first read of the state to the last write that depends on it.",
        _ALLOCATORS,
        about=("second-caller",),
        driven_only=_ALL,
        exact_only=True,
    ),
    Check(
        "crash",
        "the guest makes no stray access, and runs no instruction that its CPU lacks",
        "A pointer was computed from a bad size, or the code was built for another CPU.",
        "Start from the blamed line and the address in the finding.",
        _ALL,
        stops_guest=True,
        also_shows=_ANY_DAMAGE,
        provable=True,
    ),
    Check(
        "abort",
        "no assertion fails on legal calls",
        "An assertion treats an ordinary condition, such as a full heap, as impossible.",
        "Return NULL for a request that cannot be served; assert only invariants.",
        _ALL,
        stops_guest=True,
        also_shows=_ANY_DAMAGE,
        provable=True,
    ),
    Check(
        "hang",
        "every call returns, and every program ends, within its instruction budget",
        "A list has a cycle, a loop's bound wrapped, or every proc waits for another.",
        "Start from the loop at the blamed line. If the call is only slow, raise --call-budget.",
        _ALL,
        stops_guest=True,
        also_shows=_ANY_DAMAGE,
        provable=True,
    ),
)
CHECKS = {check.name: check for check in _CHECKS}
MEMCHECKS = frozenset({"use-after-free", "overrun", "leak"})
"""The checks that `--memcheck` adds."""


def check_named(name: str) -> Check:
    key = name.strip().lower().replace("_", "-")
    if key not in CHECKS:
        close = difflib.get_close_matches(key, CHECKS, 1)
        hint = f"did you mean {close[0]}?" if close else "`brklab list checks` shows them"
        raise BrklabError(f"unknown check {name!r}; {hint}")
    return CHECKS[key]


class Selection(Struct, frozen=True):
    """The user's `--only`, `--skip` and `--also`. A case's own check joins `also`."""

    only: frozenset[str] = frozenset()
    skip: frozenset[str] = frozenset()
    also: frozenset[str] = frozenset()

    @classmethod
    def of(cls, only: Iterable[str], skip: Iterable[str], also: Iterable[str] = ()) -> "Selection":
        chosen, skipped, added = (
            frozenset(check_named(name).name for name in names) for names in (only, skip, also)
        )
        chosen |= added if chosen else frozenset()
        if not (chosen or CHECKS.keys()) - skipped:
            raise BrklabError("--only and --skip leave no check to count")
        return cls(chosen, skipped, added)

    def with_checks_of(self, *cases: Case) -> "Selection":
        named = {check_named(case.check).name for case in cases if case.check}
        return replace(self, also=self.also | named)

    def naming(self, check: str) -> "Selection":
        """With a check that another option asks for."""
        return replace(self, also=self.also | {check}, only=self.only and self.only | {check})

    def names_any(self, checks: frozenset[str]) -> bool:
        return bool(checks & (self.only | self.also) - self.skip)

    def counted(self, contract: Contract, *, driven: bool) -> frozenset[str]:
        return frozenset(
            check.name
            for check in _CHECKS
            if check.name not in self.skip
            and not (check.traced_only if driven else contract in check.driven_only)
            and (
                check.name in self.only and contract in check.contracts + check.opt_in
                if self.only
                else contract in check.contracts + (check.opt_in if check.name in self.also else ())
            )
        )
