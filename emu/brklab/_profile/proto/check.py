"""The rules of profile.proto: pprof's own tests of structure, then those of heap records."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import add, itemgetter

from google.protobuf.message import DecodeError

from brklab._profile.counts import Counts
from brklab._profile.findings import (
    ESTIMATE_MARK,
    RULES,
    Findings,
    ProfileCheck,
    Rule,
    plural,
    quoted,
)
from brklab._profile.model import PARTS_MARK
from brklab._profile.other_formats import declined
from brklab._profile.proto.reader import ProtoFile
from brklab._profile.proto.schema import Message
from brklab._profile.proto.wraps import SampleUnwrapper
from brklab._profile.record_rules import NONE_RECORDED, Census, broken_rules, is_plain

FORMAT = "profile.proto"
_IN_USE = ("inuse_objects", "inuse_space")
_ALLOCATED = ("alloc_objects", "alloc_space")
_PAIRS = (_IN_USE, _ALLOCATED, ("objects", "space"), ("allocations", "size"))
_HEAP_NAMES = re.compile(r"alloc|inuse|heap|^(objects|space)$")
_CPU_NAMES = re.compile(r"cpu|cycles|instructions|^samples$")
_DELTA = Rule(
    "note",
    "a difference of two profiles is negative by design; in any other, the profiler missed a "
    "free or an allocation",
    "none for a delta profile; otherwise make the profiler record every malloc and free",
)
_LOST_WRAP = RULES["wrap-record"]._replace(
    remedy="profile a shorter run, or write Go's text (debug=1), which keeps the raw counts for "
    "`brklab profile repair`"
)


def check_proto(name: str, proto: ProtoFile, findings: Findings, *, damaged: bool) -> ProfileCheck:
    """`damaged` says that the wrapping already explains why the data is incomplete."""
    if damaged or not _is_whole(proto, findings):
        return findings.verdict(name, FORMAT, 0, {})
    problems = 0
    for problem in _table_problems(proto):
        problems += 1
        findings.add("malformed", problem)
    if problems or not _check_type_names(proto, findings):
        return findings.verdict(name, FORMAT, 0, {})
    kind = _kind(name, proto)
    census = Census()
    sums = _check_samples(proto, census, findings)
    census.report(findings, _zero_stacks(proto))
    if not proto.batches:
        rule = NONE_RECORDED if kind == "heap" and proto.tables.period == 1 else None
        findings.add("no-samples", "the profile has no samples", rule=rule)
    for comment in map(proto.string, proto.tables.comment):
        if comment.startswith(ESTIMATE_MARK):
            words = quoted(comment.removeprefix(ESTIMATE_MARK).encode(), 200)
            findings.add("estimated", f"holds an estimate: {words}")
    totals = {column.name: total for column, total in zip(proto.sample_types, sums, strict=True)}
    return findings.verdict(name, f"{FORMAT} {kind} profile", census.records, totals)


def _is_whole(proto: ProtoFile, findings: Findings) -> bool:
    if proto.cut:
        findings.add("cut", f"the message is cut short in the entry at byte {proto.end}")
    elif proto.end < len(proto.data):
        findings.add("malformed", f"the message cannot be decoded from byte {proto.end} on")
    elif proto.concatenated:
        findings.add("concatenated", "the file holds several concatenated profiles")
    else:
        return True
    return False


def _check_type_names(proto: ProtoFile, findings: Findings) -> bool:
    """Says whether the names are enough to tell what the profile counts."""
    uses = Counter(kind.name for kind in proto.sample_types)
    # pprof drops the types that share a name, even an empty one, and refuses if none is left.
    refused = 1 not in uses.values()
    for name, count in uses.items():
        if name and count > 1:
            message = f"{count} sample types share the name {quoted(name.encode())}"
        elif name:
            continue
        elif len(uses) == 1:
            message = "the sample types have no names"
        else:
            message = f"no name for {count} of the {uses.total()} sample types"
        rule = RULES["sample-types"]._replace(level="error" if refused else "warning")
        findings.add("malformed" if refused else "sample-types", message, rule=rule)
    return not refused and any(uses)


def _kind(name: str, proto: ProtoFile) -> str:
    names = [kind.name for kind in proto.sample_types if kind.name]
    known = {*names, proto.value_type(proto.tables.period_type).name}
    if any(map(_HEAP_NAMES.search, known)):
        return "heap"
    if any(map(_CPU_NAMES.search, known)):
        return "CPU"
    if "contentions" in known:
        raise declined(name, "a contention (block or mutex) profile")
    raise declined(name, f"a profile of {quoted(', '.join(names).encode())}")


def _table_problems(proto: ProtoFile) -> Iterator[str]:
    tables = proto.tables
    strings = range(len(tables.string_table))
    if not strings:
        yield "the string table is missing, as when a file is cut short"
        return
    if tables.string_table[0]:
        yield "the string table does not start with the empty string"
    if not tables.sample_type:
        yield "there are no sample types"
    for table in "mapping", "location", "function":
        for number, uses in Counter(entry.id for entry in getattr(tables, table)).items():
            if number == 0:
                yield f"a {table} has the reserved id 0"
            elif uses > 1:
                yield f"{uses} {table}s share the id {number}"
    functions = {function.id for function in tables.function}
    for location in tables.location:
        for line in location.line:
            if line.function_id not in functions:
                yield f"location {location.id} refers to a missing function, {line.function_id}"
    for index in proto.string_indexes():
        if index not in strings:
            yield f"a name refers to string {index}, but the table holds {len(strings)}"


def _heap_columns(names: Sequence[str]) -> list[int]:
    """The columns that give Counts. A lone pair stands for both, which no comparison trips on."""
    pairs = [[*map(names.index, pair)] for pair in _PAIRS if set(pair) <= set(names)]
    if {*_IN_USE, *_ALLOCATED} <= set(names):
        return pairs[0] + pairs[1]
    return pairs[0] * 2 if pairs else []


def _zero_stacks(proto: ProtoFile) -> Iterator[Iterator[str]]:
    """The function names of each sample that is all zero."""
    names = {function.id: proto.string(function.name) for function in proto.tables.function}
    lines = {location.id: location.line for location in proto.tables.location}
    with suppress(DecodeError):  # It is already a finding.
        for sample in proto.samples():
            if not any(sample.value):
                frames = (lines.get(location, ()) for location in sample.location_id)
                yield (names[line.function_id] for frame in frames for line in frame)


def _wrap_finding(
    unwrapper: SampleUnwrapper, sample: Message, values: list[int]
) -> tuple[str, Rule] | None:
    shown = Counts.of_values(values)
    if wrap := unwrapper.wrap(sample, shown):
        return wrap.describe(shown), wrap.rule
    if unwrapper.is_lost(sample, shown):
        return f"says `{shown}`, which fits no block size of Go's: its bytes wrapped", _LOST_WRAP
    return None


def _check_samples(proto: ProtoFile, census: Census, findings: Findings) -> list[int]:
    """Returns the sum of each column."""
    names = [kind.name for kind in proto.sample_types]
    heap_counts = itemgetter(*columns) if (columns := _heap_columns(names)) else None
    locations = {location.id: location for location in proto.tables.location}
    known, strings = set(locations), range(len(proto.tables.string_table))
    sums, contradictions = [0] * len(names), Findings()
    negatives, first_negative = 0, (0, "")

    def site(sample: Message) -> str:
        innermost = locations.get(sample.location_id[0]) if sample.location_id else None
        if innermost is None:
            return ""
        if not innermost.line:
            return f" at {innermost.address:#x}"
        return f" in {quoted(function_names[innermost.line[0].function_id], 100)}"

    table = proto.tables.string_table
    function_names = {function.id: table[function.name] for function in proto.tables.function}
    parts = PARTS_MARK in map(proto.string, proto.tables.comment)
    unwrapper, number = SampleUnwrapper(proto), 0
    try:
        for number, sample in enumerate(proto.samples(), 1):
            stack, values = sample.location_id[:], sample.value[:]
            if stack:
                census.has_stacks = True
            if not known.issuperset(stack):
                message = f"the stack refers to a missing location, {min(set(stack) - known)}"
                findings.add("malformed", message, sample=number)
            for label in sample.label:
                if not (label.key in strings and (label.str or label.num_unit) in strings):
                    findings.add("malformed", "a label refers to a missing string", sample=number)
            if len(values) != len(names):
                message = f"{plural(len(values), 'value')} for {plural(len(names), 'sample type')}"
                findings.add("malformed", f"wrong number of values: {message}", sample=number)
                continue
            sums = list(map(add, sums, values))
            if unwrapper.applies and (wrap := _wrap_finding(unwrapper, sample, values)):
                words, rule = wrap
                message = f"the record{site(sample)} {words}"
                findings.add("wrap-record", message, sample=number, rule=rule)
                continue
            if (lowest := min(values)) < 0:
                if not negatives:
                    first_negative = number, f"{lowest} {names[values.index(lowest)]}{site(sample)}"
                negatives += 1
            if heap_counts is None or is_plain(*heap_counts(values)):
                continue
            counts = Counts(*heap_counts(values))
            if not any(values):
                census.count_zero(number)
            for check, message in broken_rules(
                counts, cumulative=True, empty_blocks=True, parts=parts
            ):
                rule = RULES[check]._replace(level="warning")
                message = f"{message} in `{counts}`{site(sample)}"
                contradictions.add(check, message, sample=number, rule=rule)
    except DecodeError:
        findings.add("malformed", "a sample from here on cannot be decoded", sample=number + 1)
    census.records = number
    if negatives:
        contradictions.reinterpret(0, _DELTA)
        message = f"negative values in {plural(negatives, 'sample')}, first {first_negative[1]}"
        findings.add("negative", message, sample=first_negative[0], rule=_DELTA)
    findings.listed += contradictions.listed
    findings.omitted += contradictions.omitted
    return sums
