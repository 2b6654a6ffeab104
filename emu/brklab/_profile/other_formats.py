"""Names for the files that are not read, so that a refusal says what the file is."""

import re

from brklab._errors import BrklabError
from brklab._profile.findings import quoted

_CONVERT = "; convert it with `go tool pprof -proto`"
# The words 0 and 3, of 32 or 64 bits, in either byte order.
_CPU_HEADER = rb"\0{4}(\x03\0{3}|\0{3}\x03)|\0{8}(\x03\0{7}|\0{7}\x03)"
SYMBOL_SECTION = rb"(?:%.*\n)*+--- *symbol"
"""How `google-pprof --raw` and `jeprof --raw` start a file: the names of its addresses."""
_PERL_PPROF = "; read it with `google-pprof --text` or `jeprof --text`"
_SIGNATURES = (
    (SYMBOL_SECTION, "a symbolized profile, as `google-pprof --raw` writes", _PERL_PPROF),
    (rb"--- *profile\r?\n", "a legacy binary CPU profile below a `--- profile` line", _PERL_PPROF),
    (_CPU_HEADER, "a legacy binary CPU profile", _CONVERT),
    (rb"--- heapz \d+ ---", "a Java heap profile", _CONVERT),
    (rb"--- *(contention|mutex|Stacks:)", "a contention profile", ""),
    (rb"--- (threadz|Thread) ", "a thread profile", ""),
    (rb"goroutine \d+ .*\[", "a dump of goroutine stacks", ""),
    (rb"go 1\.\d+ trace", "a Go execution trace", ""),
    (rb"go1\.\d+ heap dump", "a Go heap dump", ""),
    (rb"JAVA PROFILE", "a Java heap dump", ""),
    (rb"PERFILE2", "a perf.data file", ""),
    (rb"desc: .*\ncmd: ", "a Massif profile", ""),
    (rb"\x7fELF", "an ELF program", ""),
    (rb"(?i)\s*<(!doctype|html)", "an HTML page", "; check the address it was fetched from"),
    (rb"PK\x03\x04|BZh\d|\xfd7zXZ|\x28\xb5\x2f\xfd|(?s:.{257})ustar", "an archive", "; unpack it"),
    (rb"\x1f[^\x8b].{0,2}\x08", "a gzip file that was saved as text", "; copy it again as binary"),
    (rb"\x1f\x8b\x08", "a file that was gzipped twice", "; gunzip it once"),
)  # fmt: skip


def declined(name: str, kind: str, advice: str = "") -> BrklabError:
    return BrklabError(
        f"{name} is {kind}, which is not supported{advice} (brklab reads heap profiles in "
        "legacy text, and heap and CPU profiles in profile.proto)"
    )


def refusal(name: str, data: bytes) -> BrklabError | None:
    """The error for a file whose format is known and not read."""
    start = data[:1024]
    if counted := re.match(rb"([\w./-]+) profile: total \d", start):
        return declined(name, f"a {counted[1].decode()} profile")
    for signature, kind, advice in _SIGNATURES:
        if re.match(signature, start):
            return declined(name, kind, advice)
    return None


def unrecognised(name: str, data: bytes) -> BrklabError:
    if re.match(rb"\s*(heap profile|-?\d+: *-?\d+ *\[)", data[:1024]):
        first_line = data[:1024].strip().splitlines()[0]
        return BrklabError(
            f"{name}:1: the header is missing, cut or damaged: expected "
            f"`heap profile: n: b [N: B] @ KIND`, found {quoted(first_line)}"
        )
    return BrklabError(
        f"{name} is not a profile: it has no `heap profile: n: b [N: B] @ KIND` or `heap_v2/RATE` "
        f"line and is not profile.proto (it starts with {quoted(data, 40)})"
    )
