"""The rules of legacy heap text, in one pass over the records."""

import re
from operator import add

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
from brklab._profile.record_rules import NONE_RECORDED, Census, broken_rules, is_plain
from brklab._profile.text.header import Dialect, Header
from brklab._profile.text.reader import BadLine, Record, TextFile, TextProfile
from brklab._profile.text.sums import JEMALLOC_SLACK, Balance, Unwrapper, balance
from brklab._profile.wraps import WRAP

_ESTIMATE = re.compile(rb"\n# %b(.*)" % ESTIMATE_MARK.encode())
_FIELDS = ("objects in use", "bytes in use", "objects allocated", "bytes allocated")
_OR_MORE = "or of that plus a multiple of 2^32"
_WIDER_COUNTERS = "use a profiler with 64-bit counters, or profile a shorter run"
_PARTIAL_MUNMAP = Rule(
    "error",
    "this is an mmap record, and gperftools counts each partial munmap as one whole free",
    "unset HEAP_PROFILE_MMAP and profile again, or delete the record",
)
_MAYBE_MIXED = Rule(
    "note",
    "an old Go or tcmalloc mixed block sizes in one record; otherwise the profiler missed a free "
    "and charged this stack with another block's",
    "none if sizes are mixed; otherwise `brklab profile repair --estimate` assumes one size",
)
_UNEVEN = Rule(
    "note",
    "an old Go or tcmalloc mixed block sizes in one record; otherwise a 32-bit count of bytes "
    "wrapped",
    "none if sizes are mixed; otherwise keep the comments that end Go's text, or count in 64 bits",
)
_EXTRA_FREES = Rule(
    "error",
    "more frees than allocations were charged to this stack: the profiler missed allocations, "
    "or the program freed a block twice",
    "make the profiler record every malloc and free, then profile again",
)
_OVERFLOW = Rule(
    "error",
    "what was ever allocated only grows, so the profiler's counter overflowed",
    _WIDER_COUNTERS,
)
_SURPLUS = Rule(
    "warning",
    "records were repeated or edited, or the counters moved while the profile was written",
    "write the profile again; pprof shows the records and ignores the header",
)
_HIDDEN_WRAP = Rule(
    "warning",
    "only multiples of 2^32 are missing, so the 32-bit counter of some record wrapped",
    _WIDER_COUNTERS,
)
_ACTIVATE = "set prof_active:true and prof_thread_active_init:true in MALLOC_CONF"
_JEMALLOC_INACTIVE = Rule(
    "note",
    "at rate 1 every allocation is sampled, so profiling was probably inactive; otherwise every "
    "block had been freed",
    f"{_ACTIVATE}; prof_accum:true also lists freed blocks",
)
_JEMALLOC_UNSAMPLED = Rule(
    "note",
    "profiling was inactive, or too little was in use for the sampling rate",
    f"{_ACTIVATE}; if it was active, lower lg_prof_sample",
)
_APPENDED = RULES["concatenated"]
_SYMBOLS = RULES["banner"]._replace(
    cause="`google-pprof --raw` or `jeprof --raw` put a symbol section there, which "
    "`go tool pprof` does not read"
)
_TOO_LONG = RULES["bad-line"]._replace(remedy="shorten the line, or write the profile again")
_BAD_HEADER = RULES["bad-line"]._replace(remedy="restore the header, or write the profile again")


def check_text(name: str, text: TextFile, findings: Findings) -> ProfileCheck:
    first = text.profiles[0]
    if text.banner:
        lines = plural(first.line - 1, "line")
        message = f"{lines} of text above the header, which must come first: {quoted(text.banner)}"
        findings.add("banner", message, line=1, rule=_SYMBOLS if text.has_symbol_section else None)
    totals, records, pprof_reads_on = Counts(), 0, True
    for profile in text.profiles:
        census = Census()
        scaled = _check_profile(profile, first.header, census, findings)
        records += census.records
        if profile is not first:
            message = "a second header: concatenated profiles, which pprof adds up or ignores"
            findings.add("concatenated", message, line=profile.line)
            # pprof takes a later header for a record.
            scaled = scaled.plus(first.header.unsample(profile.header.counts))
        if pprof_reads_on:
            totals = totals.plus(scaled)
        pprof_reads_on &= profile.maps == profile.end
    if text.appended:
        message = "unreadable line: binary data, a gzipped profile concatenated to the text"
        findings.add("bad-line", message, line=text.last_line, rule=_APPENDED)
    columns = first.header.columns
    sums = dict(zip(columns, totals.as_values()[-len(columns) :], strict=True))
    return findings.verdict(name, first.header.dialect.value, records, sums)


def _check_profile(
    profile: TextProfile, scaling: Header, census: Census, findings: Findings
) -> Counts:
    """Returns the sum of the records, unsampled at the rate of `scaling`."""
    header, one_size, unwrapper = profile.header, profile.one_size_records, Unwrapper(profile)
    any_sizes = header.dialect in (Dialect.GPERFTOOLS, Dialect.JEMALLOC)
    exact = scaling.rate <= 1
    start = len(findings.listed)
    # Ordinary exact records are the bulk of a large file, so their sums stay in local variables.
    objects = size = alloc_objects = alloc_size = 0
    summed = scaled = lost = Counts()
    for entry in profile.entries():
        if isinstance(entry, BadLine):
            _report_bad_line(entry, findings)
            continue
        census.records += 1
        if entry.stack:
            census.has_stacks = True
        n, b, all_n, all_b = true = counts = entry.counts
        uneven = not any_sizes and all_n > 0 and (all_b % all_n or b * all_n != n * all_b)
        plain = is_plain(n, b, all_n, all_b) and not (uneven or entry.misspelt)
        if not plain:
            if wrap := unwrapper.wrap(entry):
                message = f"the record {wrap.describe(counts)}"
                findings.add("wrap-record", message, line=entry.line, rule=wrap.rule)
                true = wrap.counts
                lost = lost.plus(true.minus(counts))
            _check_record(entry, true, profile, census, findings)
            if uneven and not wrap:
                message = f"the byte-to-object ratios of `{counts}` fit no one block size"
                rule = None if one_size else _UNEVEN if all_b % all_n else _MAYBE_MIXED
                findings.add("size-ratio", message, line=entry.line, rule=rule)
        if plain and exact:
            objects += n
            size += b
            alloc_objects += all_n
            alloc_size += all_b
        else:
            summed = summed.plus(true)
            scaled = scaled.plus(scaling.unsample(counts))
    ordinary = Counts(objects, size, alloc_objects, alloc_size)
    sums = balance(profile, summed.plus(ordinary), lost)
    if sums.mmap_records:
        findings.reinterpret(start, _PARTIAL_MUNMAP, above_line=sums.first_line)
    _check_header(profile, sums, census, findings)
    for bad in profile.long_lines_outside_records():
        findings.add("bad-line", f"unreadable line: {bad.problem}", line=bad.line, rule=_TOO_LONG)
    census.report(findings, profile.zero_stacks(), header_line=profile.line)
    if estimate := _ESTIMATE.search(profile.data, profile.start, profile.end):
        line = profile.line + profile.data.count(b"\n", profile.start, estimate.start() + 1)
        findings.add("estimated", f"holds an estimate: {quoted(estimate[1], 200)}", line=line)
    if header.dialect is Dialect.JEMALLOC and not exact:
        return _jeprof_totals(profile)
    return scaled.plus(ordinary)


def _jeprof_totals(profile: TextProfile) -> Counts:
    """jeprof truncates the sum, where pprof truncates each record."""
    sums = [0.0] * len(Counts())
    for record in profile.records():
        sums = list(map(add, sums, profile.header.scaled(record.counts)))
    return Counts(*map(int, sums))


def _report_bad_line(bad: BadLine, findings: Findings) -> None:
    if bad.cut:
        message = f"the file is cut short in an unreadable line: {bad.problem}"
        findings.add("cut", message, line=bad.line)
    else:
        findings.add("bad-line", f"unreadable line: {bad.problem}", line=bad.line)


def _check_signs(counts: Counts, what: str, line: int, findings: Findings) -> None:
    fields = [field for field, value in zip(_FIELDS, counts, strict=True) if value < 0]
    if not fields:
        return
    message = f"negative {' and '.join(fields)} in the {what} `{counts}`"
    if -WRAP // 2 <= counts.alloc_objects < 0:
        message += f"; in a 32-bit counter that is a wrap of {counts.alloc_objects + WRAP}"
    rule = _OVERFLOW if min(counts[2:]) < 0 else _EXTRA_FREES if counts.objects < 0 else None
    findings.add("negative", message, line=line, rule=rule)


def _check_record(
    record: Record, counts: Counts, profile: TextProfile, census: Census, findings: Findings
) -> None:
    """`counts` are the record's, unwrapped."""
    header = profile.header
    line, shown, dialect = record.line, record.counts, header.dialect
    if record.misspelt:
        findings.add("spelling", "pprof misreads or refuses this record's spelling", line=line)
    _check_signs(counts, "record", line, findings)
    if not any(counts) and dialect is not Dialect.JEMALLOC:
        census.count_zero(line)
    comparable = header.adds_up and (header.has_brackets or any(counts[2:]))
    if dialect is Dialect.JEMALLOC and counts.objects == counts.alloc_objects > JEMALLOC_SLACK:
        comparable = False  # Counts that differ by one may have been rounded to the same.
    for check, message in broken_rules(
        counts,
        cumulative=comparable,
        empty_blocks=dialect not in (Dialect.GO, Dialect.JEMALLOC),
        parts=profile.frees_parts,
    ):
        findings.add(check, f"{message} in `{shown}`", line=line)


def _why_empty(header: Header) -> Rule | None:
    if header.dialect is Dialect.JEMALLOC:
        return _JEMALLOC_UNSAMPLED if header.rate > 1 else _JEMALLOC_INACTIVE
    return None if header.rate > 1 else NONE_RECORDED


def _check_header(profile: TextProfile, sums: Balance, census: Census, findings: Findings) -> None:
    header, line = profile.header, profile.line
    if header.flaw == "spelling":
        findings.add("spelling", "pprof refuses this header's spelling", line=line)
    elif header.flaw:
        message = f"unreadable header: {header.problem}"
        findings.add("bad-line", message, line=line, rule=_BAD_HEADER)
    for field, shown, true in zip(_FIELDS, header.counts, sums.stated, strict=True):
        if shown < true:
            proof = "the sum of the records" if sums.confirmed else _OR_MORE
            message = f"the header's count of {field}, {shown}, is a 32-bit wrap of {true}, {proof}"
            findings.add("wrap-header", message, line=line)
    _check_signs(sums.stated, "header", line, findings)
    if sums.mmap_records:
        message = f"the header leaves out the first {plural(sums.mmap_records, 'record')} (mmap)"
        findings.add("mmap-records", message, line=line)
    if not sums.agrees:
        gap = sums.stated.minus(sums.summed)
        message = f"the header says `{sums.stated}`, but the sum of the records is `{sums.summed}`"
        if min(gap) >= 0:
            rule = None if any(part % WRAP for part in gap) else _HIDDEN_WRAP
            findings.add("header-sum", f"{message}: `{gap}` is missing", line=line, rule=rule)
        else:
            findings.add("header-sum", message, line=line, rule=_SURPLUS)
    if header.sampled and header.stated_rate == 0:
        findings.add("sampling-off", "the sampling rate is 0: sampling was off", line=line)
    elif not census.records and header.is_empty:
        findings.add("no-samples", "the profile has no records", line=line, rule=_why_empty(header))
    elif not census.records and not header.adds_up:
        findings.add("header-sum", "the header counts blocks, but no record follows", line=line)
