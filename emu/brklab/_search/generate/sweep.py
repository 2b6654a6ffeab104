"""The fixed sweep: every size near a boundary, in each of a few situations.

Some faults need one of only 16 sizes, and the block in the right place, so nothing here is random.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import permutations, product

import numpy as np

from brklab._fast.batch import ROW_LIMIT, Batch, batch_of, batches_of
from brklab._search.plan import SearchPlan
from brklab._trace.forms import ENDINGS, FORMS, release_of, throws
from brklab._trace.script import parse_script
from brklab._trace.steps import Step
from brklab._words import KIB, MIB, PAGE, WORD_MAX

_SWEPT = 0x5EEDED
# X is the size that is swept, and S a small block.
SITUATIONS = (
    "a = alloc(X); free(a); b = alloc(S)",
    "a = alloc(X); b = alloc(S); free(a); c = alloc(X)",
    "a = alloc(256); b = alloc(X); c = alloc(S)",
    "a = alloc(8K); b = alloc(X); c = alloc(S)",
    "a = alloc(256); b = alloc(S); free(a); c = alloc(X); d = alloc(S)",
    "a = alloc(S); b = reserve(X); c = alloc(S)",
    "a = alloc(S); b = realloc(a, X); c = alloc(S)",
    "a = alloc(S); b = alloc(S); c = realloc(a, X); d = alloc(S)",
    "a = alloc(X); b = alloc(S); c = realloc(a, S); d = alloc(S)",
    "a = alloc(X); free(a); b = calloc(1, X)",
    "a = memalign(64, X); b = alloc(S); c = alloc(S)",
    "a = alloc(S); b = memalign(4K, X); free(b); c = alloc(S)",
    "a = alloc(S); b = reserve_at(cursor, X); c = reserve_at(cursor+4K, X); free(b)",
)
# Here X is every small size, one of which fits a hole, or a block and its neighbour, exactly.
_THREE = "a = alloc(S); b = alloc(S); c = alloc(S); "
_THEN = "; y = alloc(S); z = alloc(X); free(x); free(c); w = alloc(S)"
FITS = (
    _THREE + "free(a); free(b); x = alloc(X)" + _THEN,
    _THREE + "free(b); x = realloc(a, X)" + _THEN,
    _THREE + "free(a); x = realloc(b, X)" + _THEN,
    _THREE + "d = alloc(S); free(a); free(c); x = realloc(b, X); c = alloc(S)" + _THEN,
    "a = alloc(X); c = alloc(S); b = realloc(a, 1); x = realloc(b, X)" + _THEN,
)
_GO_ALIGNMENT = 4 * MIB
"""What Go's heap asks for on 32-bit CPUs."""
CHEAP = 64 * KIB
"""Above this, an allocator that clears or copies is too slow to be tried on every size."""


def steps_of(text: str, **sizes: int) -> tuple[Step, ...]:
    for letter, size in sizes.items():
        text = text.replace(letter, str(size))
    return parse_script(text, "the sweep").steps


def usable(plan: SearchPlan, cases: Iterable[tuple[Step, ...]]) -> list[tuple[Step, ...]]:
    return [steps for steps in cases if all(map(plan.can_make, steps))]


def small_size(plan: SearchPlan) -> int:
    return PAGE if plan.is_arena else 24


def sizes_near_boundaries(capacity: int, reach: int, *more: int) -> list[int]:
    """Within `reach` of 0, each page edge, each power of two, the heap's size, 2^32 and `more`."""
    pages = [page * PAGE for page in (3, 5)] + [(1 << 32) - page * PAGE for page in (1, 2, 3, 16)]
    boundaries = {0, capacity, (1 << 32) - capacity, *pages, *more}
    boundaries |= {1 << bit for bit in range(33)}
    near = {edge + delta for edge in boundaries for delta in range(-reach, reach + 1)}
    return sorted(size for size in near if 0 <= size <= WORD_MAX)


def costly_sizes(capacity: int) -> list[int]:
    """The few sizes that are tried between `CHEAP` and the heap's size."""
    edges = [1 << bit for bit in range(17, 21)]
    sizes = [edge + delta for edge in edges for delta in (-1, 0, 1)] + [4 * MIB]
    return [size for size in sizes if size <= capacity]


def situations(
    plan: SearchPlan, sizes: Sequence[int], texts: Sequence[str] = SITUATIONS
) -> Iterator[Batch]:
    """Each size in each situation that the allocator has the functions for."""
    for steps in usable(plan, (steps_of(text, X=_SWEPT, S=small_size(plan)) for text in texts)):
        template = batch_of([steps])
        rows = len(template.size)
        for first in range(0, len(sizes), ROW_LIMIT // rows):
            chunk = np.array(sizes[first : first + ROW_LIMIT // rows], np.uint32)
            batch = template.tiled(len(chunk))
            yield batch._replace(
                size=np.where(batch.size == _SWEPT, chunk.repeat(rows), batch.size)
            )


def _giving(form: str, alignment: str = "64") -> str:
    """A call of a form of alloc or memalign, for X bytes."""
    numbers = ("X" if operand == "size" else alignment for operand in FORMS[form].operands)
    return f"{form}({', '.join(numbers)})"


def form_situations(plan: SearchPlan, *, throwing: bool) -> list[str]:
    """Situations for the other entry points that throw, or for those that do not."""
    texts = ["a = alloc(S); b = alloc(S); c = reallocarray(a, 1, X); d = alloc(S)"] * (not throwing)
    for name in *plan.forms_of("alloc"), *plan.forms_of("memalign"):
        start = f"a = alloc(S); b = {_giving(name)}; c = alloc(S)"
        releases = dict.fromkeys(release_of(name, ending) or "free" for ending in ENDINGS)
        ends = [f"; {release}(b); d = {_giving(name)}; e = alloc(S)" for release in releases]
        if throws(name) == throwing:
            texts += [start + end for end in ends] if plan.has("free") else [start]
    return texts


def products_and_alignments(plan: SearchPlan) -> Iterable[Batch]:
    """Products that wrap to something small, and every alignment."""
    pairs = [
        (count, -(-(1 << 32) // count) + more) for count in range(2, 34) for more in (0, 1, 16)
    ]
    pairs += [
        ((1 << bit) + a, (1 << 32 - bit) + b)
        for bit in range(2, 17)
        for a in (0, 1)
        for b in (0, 1)
    ]
    pairs += [(WORD_MAX, WORD_MAX), (WORD_MAX, 0), (0, 0)]
    cases: list[tuple[Step, ...]] = [
        (Step("calloc", size, "a", extra=count),)
        for pair in pairs
        for count, size in (pair, pair[::-1])
    ]
    if plan.forms_of("realloc"):
        text = "a = alloc(S); b = reallocarray(a, N, X); c = alloc(S)"
        cases += [steps_of(text, S=24, N=count, X=size) for count, size in pairs]
    calls = ["memalign(A, X)", *(_giving(name, "A") for name in plan.forms_of("memalign"))]
    then = "c = alloc(S); d = alloc(S)" + "; free(b); e = alloc(X)" * plan.has("free")
    cases += [
        steps_of(f"a = alloc(S); b = {call}; {then}", S=small, A=1 << bit, X=size)
        for call in calls
        for bit in range(2, 17)
        for small in (8, 24)
        for size in (1, 24, 100, 1 << bit)
    ]
    cases += [steps_of(f"a = {call}", A=64, X=64) for call in calls]
    return batches_of(usable(plan, cases))


def _aligned_in_a_hole(lead: int, hole: int, size: int, alignment: int) -> tuple[Step, ...]:
    """`lead` and `hole` are in pages. Without a hole, the reservation moves the cursor."""
    lines = [f"a = alloc({lead * PAGE})"] if lead else []
    lines += [f"b = alloc({hole * PAGE}); c = alloc({PAGE}); free(b)"] if hole else []
    lines += [f"d = reserve_aligned({size}, {alignment}); e = alloc({PAGE}); free(d)"]
    return steps_of("\n".join(lines))


def pages_and_alignments(plan: SearchPlan) -> Iterable[Batch]:
    """Aligned reservations at each distance from their alignment, and frees of part of a block."""
    if not plan.has("split"):
        return ()
    cases = [
        _aligned_in_a_hole(lead, hole, pages * PAGE, aligned_to * PAGE)
        for aligned_to, pages in product((1, 2, 4, 8), (1, 2))
        for lead in range(aligned_to)
        for hole in (0, *range(pages + aligned_to - 1, pages + aligned_to + 2))
    ]
    cases += [
        _aligned_in_a_hole(lead, hole, (1 << 32) - below, alignment)
        for alignment in (2 * PAGE, 16 * PAGE, _GO_ALIGNMENT)
        for below in (PAGE, alignment - PAGE, alignment, alignment + PAGE, 2 * alignment, 1 << 31)
        for lead, hole in product((0, 1), (0, 1, 2))
    ]
    cases += [_aligned_in_a_hole(0, 0, _GO_ALIGNMENT, _GO_ALIGNMENT)]
    parts = "a = alloc(X); b = split(a, 4K); c = split(b, 4K); "
    cases += [
        steps_of(f"{parts}{guard}free({first}); free({second}); e = alloc(X)", X=size)
        for size, guard in product((2 * PAGE + 1, 3 * PAGE), ("", "d = alloc(4K); "))
        for first, second in permutations("abc", 2)
    ]
    return batches_of(usable(plan, cases))


def many_holes(plan: SearchPlan) -> Iterable[Batch]:
    """Long free lists: a request that only the last hole serves, the first, or none of them."""
    small, cases = small_size(plan), []
    for holes, backwards, fit in product((3, 8, 9, 16, 17, 33, 65), (False, True), (1, 2, 3, 4)):
        sizes = [small] * (holes - 1) + [3 * small]
        made = [f"h{i} = alloc({size}); k{i} = alloc({small})" for i, size in enumerate(sizes)]
        order = range(holes)[:: -1 if backwards else 1]
        asked = [f"a = alloc({fit * small}); b = alloc({small}); c = alloc({fit * small})"]
        lines = [*made, *(f"free(h{i})" for i in order), *asked, *(f"free(k{i})" for i in order)]
        cases.append(steps_of("\n".join([*lines, *asked])))
    return batches_of(usable(plan, cases))


def watched_cases(plan: SearchPlan) -> list[tuple[Step, ...]]:
    """For the exact engine: what only its memory hooks, or its view of a whole run, can show."""
    sizes = (1, PAGE) if plan.is_arena else (1, 6, 24, 100, 4000)
    texts = [
        *SITUATIONS,
        *(text for each in (False, True) for text in form_situations(plan, throwing=each)),
    ]
    texts += ["a = alloc(S); b = memalign(64, X); c = alloc(S); d = realloc(b, 5000)"]
    texts += ["a = alloc(X); b = alloc(X); free(b); free(a); c = alloc(X)"]
    texts += ["a = alloc(S); refuse_brk(); b = alloc(16K); c = alloc(X); free(a)"]
    return usable(plan, (steps_of(t, X=size, S=small_size(plan)) for t in texts for size in sizes))


def null_cases(plan: SearchPlan) -> list[tuple[Step, ...]]:
    """A test for NULL is an early return. Not every heap allows NULL, so only locks are judged."""
    texts = "free(NULL)", "b = realloc(NULL, S)", "b = realloc(NULL, 0)"
    return usable(plan, (steps_of(f"a = alloc(S); {text}", S=small_size(plan)) for text in texts))


def sbrk_cases(capacity: int) -> list[tuple[Step, ...]]:
    """Direct calls of a guest's own sbrk: queries, round trips, and both bounds."""
    increments = [size for size in sizes_near_boundaries(capacity, 1) if 0 < size < 1 << 31]
    trips: list[tuple[int, ...]] = [(size, 0, -size, 0) for size in increments]
    trips += [
        (size, size, size, 0)
        for size in (3, 24, capacity // 2 + 1, (1 << 31) - 1)
        if size >> 31 == 0
    ]
    trips += [(PAGE, -size, 0) for size in (1, PAGE + 64, MIB, 1 << 31)]
    return [tuple(Step("sbrk", size) for size in trip) for trip in trips]
