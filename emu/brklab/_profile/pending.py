"""Naming the functions whose allocations a profile does not count yet."""

from collections.abc import Iterable
from itertools import islice

from brklab._profile.findings import quoted

_NAMED = 10
_DEPTH = 64
_RUNTIME = ("runtime.", "runtime/", "internal/")


def pending_sites(stacks: Iterable[Iterable[str]]) -> str:
    """Words that list where the stacks allocate; each is function names, innermost first.

    Writing a profile always leaves some pending, so the program's own functions come first.
    """
    sites = {_site(names) for stack in stacks if (names := [*filter(None, islice(stack, _DEPTH))])}
    listed = list(dict.fromkeys(site for _, site in sorted(sites)))
    others = f" and {len(listed) - _NAMED} more" if len(listed) > _NAMED else ""
    return ", ".join(quoted(site.encode(), 200) for site in listed[:_NAMED]) + others


def _site(names: list[str]) -> tuple[int, str]:
    """A rank, and the innermost function outside Go's runtime, with the program's call of it."""
    outside = [name for name in names if not name.startswith(_RUNTIME)]
    if not outside:
        return 3, names[0]
    caller = next(filter(_is_own, outside), outside[0])
    site = caller if caller == outside[0] else f"{outside[0]} < {caller}"
    if any(name.startswith("runtime/pprof.") for name in names):
        return 2, site
    return int(not _is_own(outside[0])), site


def _is_own(name: str) -> bool:
    """No path in Go's standard library starts with a domain."""
    root, slash, _ = name.partition("/")
    return name.startswith("main.") or bool(slash and "." in root)
