"""Patches to the arena of the installed Go: the guards that mend it, and faults to plant in it."""

import json
import re
from typing import NamedTuple

from support.builds import built_once

SBRK, PLAN9 = "mem_sbrk.go", "mem_plan9.go"


class Edit(NamedTuple):
    """The `nth` match of `pattern` in a runtime file is replaced, and no line moves."""

    pattern: str
    replacement: str
    nth: int = 0
    file: str = SBRK

    def match(self, source):
        matches = list(re.finditer(self.pattern, source))
        assert len(matches) > self.nth, f"{self.file} no longer has {self.pattern}"
        return matches[self.nth]

    def line(self, source):
        return source.count("\n", 0, self.match(source).start()) + 1

    def apply(self, source):
        found = self.match(source)
        return source[: found.start()] + found.expand(self.replacement) + source[found.end() :]


GUARDS = {
    "sbrk": Edit(r"bl := bloc", r"\g<0>; if n > -physPageSize-bl { return nil }", file=PLAN9),
    "aligned": Edit(
        r"func sysReserveAlignedSbrk.*",
        r"\g<0> if size+align < size || size+align > -physPageSize-bloc { return nil, 0 }",
    ),
    "zero": Edit(r"var prevp ", r"if n == 0 { return nil }; \g<0>"),
}

_UNLOCK, _CLEAR_HEADER = r"unlock\(&memlock\)", r"\*\S+ = memHdr\{\}"
_ROUND, _LAST_BLOCK = r"n = memRound\(n\)", r"uintptr\(v\)\+n == bloc"
DOUBLING = Edit(rf"if {_LAST_BLOCK}", r"n += memRound(n); \g<0>")

# Each is the check that it must trip, and the edit.
FAULTS = {
    "alloc-unrounded": ("free-list", Edit(_ROUND, "")),
    "free-unrounded": ("free-list", Edit(_ROUND, "", 1)),
    "sbrk-unrounded": ("page-rounding", Edit(_ROUND, "", file=PLAN9)),
    "extra-page": ("lost-memory", Edit(_ROUND, "n = memRound(n + 1)", file=PLAN9)),
    "no-merge-at-head": ("free-list", Edit(r"if bpn\+bp.size ==", "if false && bpn+bp.size ==")),
    "no-merge-with-next": ("free-list", Edit(r"bpn\+bp.size ==", "bpn+bp.size+1 ==", 1)),
    "no-merge-with-previous": ("free-list", Edit(r"p.size == bpn", "p.size > bpn")),
    "merge-drops-rest": ("lost-memory", Edit(r"bp.next = p.next\n", r"\n")),
    "merge-drops-tail": ("lost-memory", Edit(r"p.next = bp.next", "p.next = 0")),
    "merge-drops-size": ("lost-memory", Edit(r"bp.size \+= p.size", "")),
    "fit-drops-rest": ("lost-memory", Edit(r"prevp.next = p.next", "prevp.next = 0")),
    "first-fit-drops-rest": ("lost-memory", Edit(r"memFreelist = p.next", "memFreelist = 0")),
    "block-uncleared": ("not-zeroed", Edit(r"memclrNoHeapPointers\(ap, n\)", "")),
    "block-half-cleared": ("not-zeroed", Edit(r"Pointers\(ap, n\)", "Pointers(ap, n/2)")),
    "last-block-uncleared": ("not-zeroed", Edit(r"memclrNoHeapPointers\(v, n\)", "")),
    "fit-keeps-header": ("not-zeroed", Edit(_CLEAR_HEADER, "")),
    "merge-keeps-next-header": ("not-zeroed", Edit(_CLEAR_HEADER, "", 2)),
    "merge-keeps-own-header": ("not-zeroed", Edit(_CLEAR_HEADER, "", 3)),
    "last-block-missed": ("last-block-free", Edit(_LAST_BLOCK, "uintptr(v) == bloc")),
    "last-block-assumed": ("live-above-break", Edit(_LAST_BLOCK, "uintptr(v)+2*n >= bloc")),
    "high-water-too-high": (
        "out-of-bounds",
        Edit(r"blocMax = bl \+ n", r"\g<0> + physPageSize", file=PLAN9),
    ),
    "gap-lost": ("lost-memory", Edit(r"memFree\(r, l\)", "")),
    "small-gap-lost": ("lost-memory", Edit(r"; l > 0", "; l > physPageSize")),
    "head-gap-lost": ("lost-memory", Edit(r"memFree\(base, startLen\)", "")),
    "trimmed-too-far": (
        "free-list",
        Edit(r"unsafe.Pointer\(end\), endLen", "unsafe.Pointer(end-4096), endLen+4096"),
    ),
    "free-keeps-lock": ("lock-balance", Edit(_UNLOCK, "", 1)),
    "aligned-keeps-lock": ("lock-balance", Edit(_UNLOCK, "", 3)),
    "unlocks-twice": ("lock-balance", Edit(r"p, size = 0, 0", r"\g<0>; unlock(&memlock)")),
}
UNLOCKED_ALLOC = Edit(rf"(?s)(func sysAllocOS.*?)lock\(&memlock\)(.*?){_UNLOCK}", r"\1\2")


def edited(go, *edits):
    """A folder with copies of the arena's two files, in which the edits are made."""

    def make(folder):
        folder.mkdir()
        for name in SBRK, PLAN9:
            source = (go.runtime / name).read_text()
            for edit in edits:
                source = edit.apply(source) if edit.file == name else source
            (folder / name).write_text(source)

    return built_once("runtime", (go.command, edits), make)


def guarded(go, *edits):
    return edited(go, *GUARDS.values(), *edits)


def overlay(go, folder):
    """The flags that make `go build` use the files of the folder."""

    def make(path):
        replaced = {str(go.runtime / file.name): str(file) for file in folder.iterdir()}
        path.write_text(json.dumps({"Replace": replaced}))

    return "-overlay", built_once("overlay.json", folder, make)
