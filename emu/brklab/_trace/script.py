"""Call scripts and cases: one syntax that users type, findings print and searches save."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from brklab._errors import BrklabError
from brklab._text import suggestion
from brklab._trace.case import Case, Conditions
from brklab._trace.forms import FORMS, operation_of
from brklab._trace.interruptions import parts_of
from brklab._trace.misspelling import intended_setting
from brklab._trace.ops import OPERATIONS
from brklab._trace.steps import ANYWHERE, CASE_VERSION, Step, format_steps
from brklab._words import WORD_MAX

STEP_LIMIT = 2_000_000
LINE_LIMIT = 1000
_QUICK_TO_PARSE = 20_000
_TOO_LONG = f"a script is limited to {STEP_LIMIT:,} steps"

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_COMMENT = re.compile(r"(?:#|//)[^\r\n]*")
_SIZE = re.compile(r"(-?)(0x[0-9a-f_]+|[0-9][0-9_]*) ?(?:([kmg])(?:i?b)?|b|bytes?|u?l*)")
_HINT = re.compile(r"(?:cursor|bloc) ?(?:([-+]) ?(.+))?")
_UNITS = {None: 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
_MULTIPLES = {"k": 10**3, "m": 10**6, "g": 10**9}
_CALL = re.compile(r"(?:([^\W\d]\w*) ?= ?)?(\w+) ?\(([^()]*)\)")
_SECOND_CALL = re.compile(r"(?:(interrupted)(?: at (\S+)| anywhere)? by|and(?: then)? by):? (.*)")
# A semicolon ends a call, unless it stands for the comma between two arguments.
_BETWEEN_STEPS = re.compile(r";(?![^(]*\))|(?<=\)),? (?=interrupted |and (?:then )?by)")
_REPEAT = re.compile(r"\brepeat[ \t]*\(([^()]{1,40})\)", re.IGNORECASE)
_SETTING = re.compile(
    r"(version|segment|limit|offset|regions|memory(?=\W+(?:dirty|zero)$)|base|sbrk|target|check"
    r"|max[-_ ]instructions|array[-_ ]size)(?: ?[=:] ?| )(\S+|\d+ [a-z]+)"
)
# In a row of a finding, a number comes before the call, and what the call did comes after it.
_MARGIN = re.compile(r"^[> ]*(?:(?:\d+[.:)]?|[-*]) )?")
_OUTCOME = re.compile(r"(?<=\)) (?:0x|nil|null|break |cursor |brk\(\w+\) refused|<-).*")
_OPS = {word: op for op, operation in OPERATIONS.items() for word in (op, *operation.aliases)}
_OPS |= {name: form.op for name, form in FORMS.items()}


def lines_of(text: str) -> Iterator[str]:
    """One at a time, with their ends, and divided only where an editor would divide them."""
    return (match[0] for match in _LINE.finditer(text))


def parse_size(text: str, *, negative: bool = False) -> int:
    """65536, 0x10000 or 64K."""
    if match := _SIZE.fullmatch(text.strip().lower()):
        sign, digits, unit = match.groups()
        with suppress(ValueError):
            size = int(digits, 16 if digits.startswith("0x") else 10) * _UNITS[unit]
            if sign and not negative:
                raise BrklabError(f"{text[:40]} is negative")
            if size > (1 << 31 if sign else WORD_MAX >> negative):
                raise BrklabError(f"{text[:40]} does not fit in 32 bits")
            return -size if sign else size
    raise BrklabError(f"{text[:40]!r} is not a size; write it like 65536, 0x10000 or 64K")


def parse_instructions(text: str) -> int:
    """Unlike a size, 1K is 1,000."""
    if not (count := re.fullmatch(r"(\d[\d,_]{0,30})([kmg]?)", text.strip().lower())):
        raise BrklabError(f"{text[:40]!r} is not a count such as 5000000, 500M or 20G")
    return int(re.sub("[,_]", "", count[1])) * _MULTIPLES.get(count[2], 1)


def _parse_hint(text: str) -> int:
    if not (hint := _HINT.fullmatch(text)):
        raise BrklabError(f"{text[:40]!r} is not a hint; write cursor, cursor+4K or cursor-4K")
    distance = parse_size(hint[2] or "0")
    return (-distance if hint[1] == "-" else distance) & WORD_MAX


class _Parser:
    def __init__(self, origin: str) -> None:
        self.case = Case(origin=origin)
        self.steps: list[Step] = []
        self._live: set[str] = set()
        self._freed: dict[str, int] = {}
        self._total = self._group = 0

    def line(self, number: int, text: str) -> None:
        if len(text) > LINE_LIMIT:
            raise BrklabError(f"a line is limited to {LINE_LIMIT:,} characters")
        text = _OUTCOME.sub("", _MARGIN.sub("", " ".join(text.lower().split())))
        if text.startswith("```"):
            return
        for part in filter(None, (part.strip(" ,") for part in _BETWEEN_STEPS.split(text))):
            if call := _CALL.fullmatch(part):
                self._add(self._step(number, call[1] or "", call[2], call[3]))
            elif self.steps and re.match(r"interrupt|and ", part):
                self._add_second(number, part)
            elif setting := _SETTING.fullmatch(part):
                self._set(*setting.groups())
            elif not self.steps and "(" not in part and (key := intended_setting(part)):
                raise BrklabError(
                    f"cannot read {part[:60]!r}; write the setting as `{key} VALUE`, "
                    "or put # before a title"
                )
            elif self.steps or "=" in part or re.split(r"\W", part)[0] in _OPS or "alloc(" in part:
                raise BrklabError(f"cannot read {part[:60]!r}; a step looks like a = alloc(4096)")
            elif not self.case.notes:
                note = f"{self.case.origin}:{number} is not a step, and was taken for a title"
                self.case = replace(self.case, notes=(note,))

    def _add_second(self, number: int, text: str) -> None:
        second, ongoing = _SECOND_CALL.fullmatch(text), self.steps[-1].interrupts
        if (
            not second
            or not (call := _CALL.fullmatch(second[3]))
            or bool(second[1]) == bool(ongoing)
        ):
            raise BrklabError(
                f"cannot read {text[:60]!r}; after a call, write `interrupted at heap.c:27 by "
                "b = alloc(8)`, and for each further call `and by free(b)`"
            )
        step = self._step(number, call[1] or "", call[2], call[3])
        self._add(replace(step, interrupts=ongoing or second[2] or ANYWHERE))

    def _step(self, number: int, name: str, word: str, inside: str) -> Step:
        if word not in _OPS:
            raise BrklabError(
                f"unknown call {word[:40]}(){suggestion(word, FORMS)}; "
                f"the calls are {', '.join(OPERATIONS)}"
            )
        op, form = _OPS[word], word if word in FORMS else ""
        operands = operation_of(op, form).operands
        given = (
            [argument.strip() for argument in re.split("[,;]", inside)] if inside.strip() else []
        )
        if len(given) != len(operands):
            raise BrklabError(
                f"the form is {form or op}({', '.join(operands)}), not {word}({inside})"
            )
        if name and not OPERATIONS[op].gives:
            raise BrklabError(f"{op}() gives no block to call {name}")
        block, size, extra = "", 0, 0
        for role, text in zip(operands, given, strict=True):
            if role == "block":
                block = "" if text in ("null", "nil", "0") else text
            elif role in ("count", "alignment"):
                extra = parse_size(text)
            elif role == "hint":
                extra = _parse_hint(text)
            else:
                size = parse_size(text, negative=role == "increment")
        name = name if OPERATIONS[op].names_block else ""
        step = Step(op, size, name, block, extra, number, form=form)
        if not step.is_legal:
            powers = ", and its alignment is a power of two" * ("alignment" in operands)
            raise BrklabError(f"{op}() works in whole pages of 4096 bytes{powers}")
        return step

    def _add(self, step: Step) -> None:
        if step.block and step.block not in self._live:
            freed = self._freed.get(step.block)
            why = f"it was freed on line {freed}" if freed else "no step allocates it"
            raise BrklabError(f"{step.op} of unknown block {step.block[:40]!r}: {why}")
        if step.op == "free" and step.block:
            self._live.remove(step.block)
            self._freed[step.block] = step.line
        if step.name:
            self._live.add(step.name)
        self._total += self._group * step.size if step.op == "repeat" else 1
        self._group = 0 if step.op == "repeat" else self._group + 1
        if self._total > STEP_LIMIT:
            raise BrklabError(_TOO_LONG)
        self.steps.append(step)

    def _set(self, key: str, value: str) -> None:
        case = self.case
        choices = {"segment": ("shared", "private"), "sbrk": ("model", "own")}.get(key)
        if choices and value not in choices:
            raise BrklabError(f"{key} is {' or '.join(choices)}, not {value!r}")
        if key == "version":
            if value != str(CASE_VERSION):
                raise BrklabError(f"format version {value}; this brklab reads {CASE_VERSION}")
        elif key == "sbrk":
            self.case = replace(case, own_sbrk=value == "own")
        elif key.startswith("max"):
            self.case = replace(case, max_instructions=parse_instructions(value))
        elif key.startswith("array"):
            self.case = replace(case, array_size=parse_size(value))
        elif key == "memory":
            self.case = replace(case, conditions=replace(case.conditions, dirty=value == "dirty"))
        else:
            change = {
                key: parse_size(value) if key in ("limit", "offset", "regions", "base") else value
            }
            if key in Conditions.__struct_fields__:
                self.case = replace(case, conditions=replace(case.conditions, **change))
            else:
                self.case = replace(case, **change)


def _estimated_steps(text: str) -> int:
    """Each bracket is taken for a step, which is far quicker than to parse them."""
    total = start = 0
    for repeat in _REPEAT.finditer(text):
        times = 0
        with suppress(BrklabError):
            times = parse_size(repeat[1])
        total += text.count("(", start, repeat.start()) * (1 + times)
        start = repeat.end()
        if total > STEP_LIMIT:
            break
    return total + text.count("(", start)


def parse_script(text: str, origin: str) -> Case:
    parser, text = _Parser(origin), _COMMENT.sub(" ", text)
    written = text.count("(")
    if written > STEP_LIMIT or (written > _QUICK_TO_PARSE and _estimated_steps(text) > STEP_LIMIT):
        raise BrklabError(f"{origin}: {_TOO_LONG}")
    for number, line in enumerate(lines_of(text), 1):
        try:
            if line := line.strip():
                parser.line(number, line)
        except BrklabError as error:
            raise BrklabError(f"{origin}:{number}: {error}") from None
    if not parser.steps:
        problems = [*parser.case.notes, f"{origin} has no calls"]
        raise BrklabError("; ".join([*problems, "a step looks like a = alloc(4096)"]))
    try:
        parts_of(parser.steps)
    except BrklabError as error:
        number = max(step.line for step in parser.steps if step.interrupts)
        raise BrklabError(f"{origin}:{number}: {error}") from None
    return replace(parser.case, steps=tuple(parser.steps))


def format_case(case: Case, title: str) -> str:
    settings = {
        "version": CASE_VERSION,
        "check": case.check,
        "target": case.target,
        "segment": case.conditions.segment,
        "limit": case.conditions.limit is not None and str(case.conditions.limit),
        "offset": case.conditions.offset,
        "regions": case.conditions.regions > 1 and case.conditions.regions,
        "memory": case.conditions.dirty and "dirty",
        "base": case.base and hex(case.base),
        "sbrk": case.own_sbrk and "own",
        "array-size": case.array_size,
        "max-instructions": case.max_instructions,
    }
    lines = [f"# {' '.join(title.split())}"]
    lines += [f"{key} {value}" for key, value in settings.items() if value]
    return "\n".join([*lines, "", *format_steps(case.steps), ""])


def unrolled(steps: Iterable[Step]) -> Iterable[tuple[int, Step]]:
    """Each step to make, with the index of the step that asks for it.

    `repeat(n)` makes the steps since the start, or since the last repeat, n more times.
    """
    group: list[Step] = []
    for index, step in enumerate(steps):
        if step.op == "repeat":
            yield from ((index, again) for _ in range(step.size if group else 0) for again in group)
            group = []
        else:
            group.append(step)
            yield index, step


def makes_more_than(steps: Iterable[Step], limit: int) -> bool:
    """Whether more steps than this are made, once their repeats are counted."""
    return next(islice(unrolled(steps), limit, None), None) is not None
