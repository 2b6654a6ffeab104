"""Reading a whole profile into the model, for work that needs its stacks."""

import re
from functools import cache

from brklab._profile.model import HEAP_TYPES, Frame, Label, Mapping, Profile, Sample, SourceLine
from brklab._profile.proto.reader import ProtoFile
from brklab._profile.proto.schema import Message
from brklab._profile.text.reader import SYMBOL, TextFile, TextProfile
from brklab._profile.text.sums import Unwrapper

UNUSABLE = ("cut", "malformed", "concatenated", "bad-line")
_OWN_COMMENT = re.compile(rb"^# (brklab[^\r\n]*)", re.M)
_CODE_MAPPING = re.compile(
    rb"^ *([0-9a-f]{1,16})-([0-9a-f]{1,16}) ..x. ([0-9a-f]{1,16}) \S+ \d+ *([^\r\n]*)", re.M
)


def read_profile(parsed: TextFile | ProtoFile) -> Profile:
    """For a file in which a check has found nothing `UNUSABLE`. Its counts may still be wrong.

    Text gives all of HEAP_TYPES, or the last two where its brackets are empty.
    """
    return _from_text(parsed.profiles[0]) if isinstance(parsed, TextFile) else _from_proto(parsed)


def _from_text(text: TextProfile) -> Profile:
    header = text.header
    symbols: dict[bytes, dict[SourceLine, None]] = {}
    for match in SYMBOL.finditer(text.data, text.start, text.maps):
        function, file = (part.decode(errors="replace") for part in match.group(2, 3))
        symbols.setdefault(match[1], {})[SourceLine(function, file, int(match[4]))] = None

    @cache
    def frame(return_address: int) -> Frame:
        address = (return_address - 1) % 2**64
        return Frame(address, tuple(symbols.get(b"%x" % address, ())))

    first = 0 if header.has_brackets else 2
    samples, unwrapper = [], Unwrapper(text)
    for record in text.records():
        wrap = unwrapper.wrap(record)
        counts = wrap.counts if wrap and wrap.exact else record.counts
        counts = header.unsample(counts) if header.rate > 1 else counts
        stack = tuple(map(frame, record.addresses()))
        samples.append(Sample(stack, counts.as_values()[first:], line=record.line))
    mappings = tuple(
        Mapping(int(start, 16), int(limit, 16), file.decode(errors="replace"), int(offset, 16))
        for start, limit, offset, file in _CODE_MAPPING.findall(text.data, text.maps, text.end)
    )
    comments = _OWN_COMMENT.findall(text.data, text.start, text.maps)
    return Profile(
        HEAP_TYPES[first:],
        tuple(samples),
        period=header.rate,
        mappings=mappings,
        comments=tuple(comment.decode(errors="replace") for comment in comments),
    )


def _from_proto(proto: ProtoFile) -> Profile:
    tables, string = proto.tables, cache(proto.string)
    functions = {f.id: (string(f.name), string(f.filename)) for f in tables.function}
    frames = {
        location.id: Frame(
            location.address,
            tuple(SourceLine(*functions[line.function_id], line.line) for line in location.line),
        )
        for location in tables.location
    }

    def label(entry: Message) -> Label:
        if entry.str:
            return Label(string(entry.key), string(entry.str))
        return Label(string(entry.key), entry.num, string(entry.num_unit))

    return Profile(
        proto.sample_types,
        tuple(
            Sample(
                tuple(frames[number] for number in sample.location_id),
                tuple(sample.value),
                tuple(map(label, sample.label)),
            )
            for sample in proto.samples()
        ),
        proto.value_type(tables.period_type),
        tables.period,
        tuple(
            Mapping(
                m.memory_start,
                m.memory_limit,
                string(m.filename),
                m.file_offset,
                string(m.build_id),
            )
            for m in tables.mapping
        ),
        tuple(map(string, tables.comment)),
        string(tables.default_sample_type),
        tables.duration_nanos,
    )
