"""Which of an allocator's source lines a search ran."""

from collections.abc import Iterable, Iterator

from brklab._image.build import is_supplied
from brklab._image.model import Image, LineRow, Symbol
from brklab._loader.guest import Guest
from brklab._loader.loading import constructors
from brklab._process.stacks import is_library
from brklab._trace.events import Lines
from brklab._words import Ranges


def _units(guest: Guest, ran: Ranges) -> Iterator[list[LineRow]]:
    """The line tables that hold an allocator's function, or other code that its calls reached."""
    image, allocator = guest.image, guest.allocator
    if allocator.go:
        known = [function for _, function in allocator.go.entries]
        files = {image.entry_site(each.address).file: each.address for each in known}
        starts = [at for file, at in files.items() if file in allocator.go.files]
    else:
        known = [*(each for _, each in allocator.entry_points), *allocator.init, *allocator.queries]
        reached = (image.function_at(start) for start, _ in ran)
        own = {each.address for each in reached if each and not is_library(each.name)}
        own -= {each.address for each in constructors(image)}
        starts = [each.address for each in known] + sorted(own)
    seen: set[int] = set()
    for pc in map(image.target.instruction, dict.fromkeys(starts)):
        if pc not in seen:
            rows = image.debug.line_table(pc)
            seen |= {row.address for row in rows}
            yield rows


def _never_run(guest: Guest) -> set[Symbol | None]:
    """The program's main, and the functions that brklab answers for."""
    image, sbrk = guest.image, guest.source.model_sbrk
    replaced = [address for address, _ in guest.allocator.stubs] + ([sbrk.address] if sbrk else [])
    addresses = (image.target.instruction(address) for address in replaced)
    return {image.function("main"), *map(image.function_at, addresses)} - {None}


def _own_rows(image: Image, rows: list[LineRow], apart: set[Symbol | None]) -> Iterator[LineRow]:
    files = {file for file in {row.file for row in rows} if file and not is_supplied(file)}
    return (r for r in rows if r.file in files and image.function_at(r.address) not in apart)


def lines_of(guest: Guest, blocks: Iterable[tuple[int, int]]) -> tuple[Lines, ...]:
    """`blocks` are the start and end of each basic block that ran. A line ran if any of it did."""
    ran, apart = Ranges(), _never_run(guest)
    for block in blocks:
        ran.add(*block)
    files: dict[str, dict[bool, set[int]]] = {}
    for rows in _units(guest, ran):
        for address, file, line in _own_rows(guest.image, rows, apart):
            files.setdefault(file, {True: set(), False: set()})[address in ran].add(line)
    return tuple(
        Lines(file, tuple(sorted(lines[True])), tuple(sorted(lines[False] - lines[True])))
        for file, lines in sorted(files.items())
    )
