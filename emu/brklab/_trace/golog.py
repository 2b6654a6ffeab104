"""Debug logs of Go's arena, as people paste them.

The runtime prints a line for each call, and for each result. Everything else is passed over, such
as test chatter and quoting, and stack dumps, whose `runtime.sysAlloc(...)` lines are not calls.
"""

import re

from msgspec.structs import replace

from brklab._errors import BrklabError
from brklab._trace.case import Case, Conditions
from brklab._trace.script import STEP_LIMIT, lines_of, parse_size
from brklab._trace.steps import Step, block_name
from brklab._words import page_up

_LINE_READ = 4096
"""Only this much of a line is read, so that a dump on one line costs nothing."""
_START = r"(?<![\w./*·])(sysalloc|sysreserve|sysfree|sbrk)"
_NUMBER = r"(?:0x[0-9a-f]+|\d+|nil)"
_CALL = re.compile(rf"{_START} ?\( ?({_NUMBER}(?: ?[,; ] ?{_NUMBER}){{0,3}}) ?\)")
_RESULT = re.compile(rf"{_START} return ({_NUMBER})\b")
_SIGN_OR_COMMENT = re.compile(
    rf"#[^\r\n]*|{_START}\s+return\s|sysalloc\s*\(\s*\d+\s*,\s*0x", re.IGNORECASE
)


def is_go_log(text: str) -> bool:
    return any(not match[0].startswith("#") for match in _SIGN_OR_COMMENT.finditer(text))


def _number(text: str) -> int:
    return 0 if text == "nil" else parse_size(text)


class _Reader:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._live: dict[int, list[Step]] = {}
        self._made = 0
        self._open = ""

    def line(self, number: int, text: str) -> None:
        if call := _CALL.search(text):
            words = re.findall(_NUMBER, call[2])
            # The runtime prints every argument. With one, and among other words, it is a remark.
            if len(words) > 1 or not re.search("[a-z]", text.replace(call[0], "")):
                self._call(number, call[1], list(map(_number, words)))
        elif (result := _RESULT.search(text)) and self._open:
            self.steps[-1] = replace(self.steps[-1], expected=_number(result[2]))
            # sysReserve prints no result of its own: sbrk's is the last word.
            if result[1] != "sbrk" or self._open != "sysalloc":
                self._close()
        elif re.match(r"[> ]*sys(alloc|free|reserve) ?\(", text):
            raise BrklabError(f"cannot read the call in {text[:60]!r}; is the line cut or wrapped?")

    def _call(self, number: int, name: str, values: list[int]) -> None:
        if name == "sbrk" and self._open and self.steps[-1].expected is None:
            return
        self._close()
        if len(self.steps) >= STEP_LIMIT:
            raise BrklabError(f"a log is limited to {STEP_LIMIT:,} calls")
        if name == "sysfree":
            self.steps.append(Step("free", block=self._take(values), line=number))
            return
        reserve = name == "sysreserve"
        size = values[1] if reserve and len(values) > 1 else values[0]
        block = block_name(self._made)
        self.steps.append(Step("reserve" if reserve else "alloc", size, block, line=number))
        self._made += 1
        self._open = name

    def _close(self) -> None:
        if self._open and (address := self.steps[-1].expected):
            self._live.setdefault(address, []).append(self.steps[-1])
        self._open = ""

    def _take(self, values: list[int]) -> str:
        if not self._live.get(values[0]):
            raise BrklabError(f"free of unknown block {values[0]:#x}: no live block is there")
        made = self._live[values[0]].pop()
        if len(values) > 1 and page_up(values[1]) != page_up(made.size):
            raise BrklabError(
                f"{values[0]:#x} is freed as {values[1]} bytes, "
                f"but line {made.line} allocated {made.size}"
            )
        return made.name


def _plain_calls(text: str) -> int:
    """About how many calls there are, in far less time than reading them takes."""
    names = [name + gap for name in ("sysAlloc", "sysReserve", "sysFree") for gap in ("(", " (")]
    return sum(text.count(name) - text.count(f".{name}") for name in names)


def parse_go_log(text: str, origin: str) -> Case:
    if _plain_calls(text) > STEP_LIMIT:
        raise BrklabError(f"{origin}: a log is limited to {STEP_LIMIT:,} calls")
    reader = _Reader()
    for number, line in enumerate(lines_of(text), 1):
        try:
            reader.line(number, " ".join(line[:_LINE_READ].lower().split()))
        except BrklabError as error:
            raise BrklabError(f"{origin}:{number}: {error}") from None
    if not reader.steps:
        raise BrklabError(f"{origin} looks like a Go log, but has no sysAlloc or sysReserve call")
    start = next((step.expected for step in reader.steps if step.expected), None)
    # Even hello world has several procs, so a Go program's bss is always shared.
    return Case(tuple(reader.steps), Conditions("shared"), origin=origin, start=start)
