"""One-token changes to the project's own sound allocators: how many are found, and blamed well.

Usage: python bench/mutations.py [--count N] [--seed N] [--out DIR]

The changes are drawn at random from all that `SWAPS` allows. Each is searched on 386 or armv5 in
turn, with one worker and a small budget. A change that passes is looked up in
mutation_survivors.tsv, and counts as a miss unless that table says why it is no fault.
"""

import argparse
import csv
import random
import re
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import brklab

GUESTS = Path(__file__).parents[1] / "guest"
SURVIVORS = Path(__file__).with_name("mutation_survivors.tsv")
CASES, SECONDS, NEAR = 4096, 10, 3
SWAPS = {
    "+": ["-"], "-": ["+"], "*": ["+"], "/": ["*"], "%": ["/"], "&": ["|"], "|": ["&"],
    "<": ["<=", ">"], "<=": ["<", ">"], ">": [">=", "<"], ">=": [">", "<"],
    "==": ["!="], "!=": ["=="], "&&": ["||"], "||": ["&&"], "!": [""], "~": [""],
    "+=": ["-=", "="], "-=": ["+=", "="], "++": ["--"], "--": ["++"],
    "0": ["1"], "1": ["0", "2"], "2": ["1", "3"], "4": ["3", "5"],
    "true": ["false"], "false": ["true"],
}  # fmt: skip
_SKIPPED = r"/\*.*?\*/|^\s*#[^\n]*|\"[^\"\n]*\"|\w*assert\([^\n]*|\nint main\(.*"
_TOKEN = re.compile(rf"({_SKIPPED})|\w+|->|<<|>>|[-+<>=!&|]=|&&|\|\||\+\+|--|\S", re.S | re.M)


class Subject(NamedTuple):
    """`changed` is the file whose tokens change, and `guest` the one that is built."""

    changed: str
    guest: str
    foreign_sbrk: bool = False
    also: tuple[str, ...] = ()


SUBJECTS = (
    Subject("heaps/heap-firstfit.c", "heaps/heap-firstfit.c", foreign_sbrk=True, also=("errno",)),
    Subject("faults/heap-base.h", "faults/heap-base.c", foreign_sbrk=True),
    Subject("shapes/pool.h", "shapes/shape-tlsf.c"),
    Subject("arenas/arena-freelist.c", "arenas/arena-freelist.c"),
)


class Change(NamedTuple):
    subject: Subject
    offset: int
    line: int
    column: int
    old: str
    new: str

    @property
    def name(self) -> str:
        file = Path(self.subject.changed).name
        return f"{file}:{self.line}:{self.column} {self.old} to {self.new or 'nothing'}"


def changes_of(subject: Subject) -> Iterator[Change]:
    text = (GUESTS / subject.changed).read_text()
    for token in _TOKEN.finditer(text):
        at, old = token.start(), token[0]
        # With no space after them, these are a pointer's star and an address's ampersand.
        if token[1] or (old in "*&" and text[token.end()] != " "):
            continue
        line, column = text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at)
        yield from (Change(subject, at, line, column, old, new) for new in SWAPS.get(old, ()))


def search(out: Path, turn: int, change: Change) -> tuple[brklab.Finding, ...] | str:
    """The findings; or else "passed", "failed" without one, or "unbuilt"."""
    subject, folder = change.subject, out / str(turn)
    source = GUESTS / subject.changed
    shutil.copytree(source.parent, folder, dirs_exist_ok=True)
    text = source.read_text()
    changed = text[: change.offset] + change.new + text[change.offset + len(change.old) :]
    (folder / source.name).write_text(changed)
    try:
        result = brklab.fuzz(
            folder / Path(subject.guest).name,
            targets=[("386", "armv5")[turn % 2]],
            cases=CASES,
            seconds=SECONDS,
            jobs=1,
            foreign_sbrk=subject.foreign_sbrk,
            also=subject.also,
            out=folder / "findings",
        )
    except brklab.BrklabError as error:
        return "unbuilt" if "error:" in str(error) else "failed"
    return result.findings or ("passed" if result.passed else "failed")


def is_near(finding: brklab.Finding, change: Change) -> bool:
    in_file = Path(finding.file).name == Path(change.subject.changed).name
    return in_file and abs(finding.line - change.line) <= NEAR


def report(outcomes: list[tuple[Change, tuple[brklab.Finding, ...] | str]]) -> None:
    with SURVIVORS.open() as table:
        classes = {row["change"]: row["class"] for row in csv.DictReader(table, delimiter="\t")}
    tally = Counter[str]()
    for change, outcome in outcomes:
        if outcome == "passed":
            tally[kind := classes.get(change.name, "unread")] += 1
            print(f"{kind:<11}{change.name}")
        elif outcome != "unbuilt":
            findings = () if isinstance(outcome, str) else outcome
            tally["found"] += 1
            tally["first"] += any(is_near(finding, change) for finding in findings[:1])
            tally["any"] += any(is_near(finding, change) for finding in findings)
    found, built = tally["found"], sum(outcome != "unbuilt" for _, outcome in outcomes)
    faults = found + tally["miss"] + tally["unread"]
    print(f"{len(outcomes)} changes, of which {built} build; {found} found ({found / built:.0%})")
    kinds = "equivalent", "placement", "miss", "unread"
    print("survivors:", ", ".join(f"{tally[kind]} {kind}" for kind in kinds))
    print(f"found, of those that are faults: {found} of {faults} ({found / faults:.1%})")
    for key, which in ("first", "the first finding"), ("any", "any finding"):
        print(f"{which} is within {NEAR} lines: {tally[key]} ({tally[key] / found:.1%})")


def drawn(count: int, seed: int) -> list[Change]:
    every = [change for subject in SUBJECTS for change in changes_of(subject)]
    random.Random(seed).shuffle(every)
    return every[:count]


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--count", type=int, default=240)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="keep each changed guest and its cases here")
    arguments = parser.parse_args()
    changes = drawn(arguments.count, arguments.seed)
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor() as pool:
        one = partial(search, arguments.out or Path(scratch))
        report(list(zip(changes, pool.map(one, range(len(changes)), changes), strict=True)))


if __name__ == "__main__":
    main()
