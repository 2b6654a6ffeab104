"""profile.proto, with its tables in memory and its samples decoded a batch at a time.

The top-level fields are walked here and not by the library, which would decode everything at
once and could not say where a file is cut or where a second profile starts.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from google.protobuf.message import DecodeError

from brklab._errors import BrklabError
from brklab._profile.model import ValueType
from brklab._profile.proto.schema import Message, decode, new_profile
from brklab._words import MIB

ENTRY_LIMIT = 10_000_000
ENTRY_SIZE_LIMIT = 16 * MIB
_BATCH = 256 * 1024
_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
_SAMPLE_TYPE, _SAMPLE, _STRING, _PERIOD_TYPE = (n << 3 | _DELIMITED for n in (1, 2, 6, 11))
_TIME, _PERIOD = (n << 3 | _VARINT for n in (9, 12))
_OPENING_TAGS = (_SAMPLE_TYPE, _PERIOD_TYPE, _TIME, _PERIOD)
_FIRST_TAGS = {n << 3 | _DELIMITED for n in (1, 2, 3, 4, 5, 6, 11, 13)} | {
    n << 3 | _VARINT for n in (7, 8, 9, 10, 12, 13, 14, 15)
}


@dataclass(slots=True)
class ProtoFile:
    """`tables` is the message without its samples.

    Whole fields end at `end`; short of the data's end, the file is `cut` or else damaged there.
    `restarts` are the offsets at which another profile could begin.
    """

    data: bytes
    tables: Message = field(default_factory=new_profile)
    batches: list[tuple[int, int]] = field(default_factory=list)
    end: int = 0
    cut: bool = False
    restarts: list[int] = field(default_factory=list)
    times: int = 0

    def samples(self) -> Iterator[Message]:
        """Raises DecodeError at a damaged batch."""
        for start, end in self.batches:
            yield from decode(self.data[start:end]).sample

    def string(self, index: int) -> str:
        table = self.tables.string_table
        return str(table[index], errors="replace") if 0 <= index < len(table) else ""

    def string_indexes(self) -> Iterator[int]:
        """Every reference to a string, apart from those in samples."""
        tables = self.tables
        yield from (tables.drop_frames, tables.keep_frames, tables.default_sample_type)
        yield from (tables.doc_url, *tables.comment)
        for kind in *tables.sample_type, tables.period_type:
            yield from (kind.type, kind.unit)
        for mapping in tables.mapping:
            yield from (mapping.filename, mapping.build_id)
        for function in tables.function:
            yield from (function.name, function.system_name, function.filename)

    def value_type(self, message: Message) -> ValueType:
        return ValueType(self.string(message.type), self.string(message.unit))

    @property
    def sample_types(self) -> tuple[ValueType, ...]:
        return tuple(map(self.value_type, self.tables.sample_type))

    @property
    def concatenated(self) -> bool:
        """A second time stamp, or a second string table along with sample types told twice."""
        names = [kind.type for kind in self.tables.sample_type if self.string(kind.type)]
        if self.times > 1:
            return True
        return len(set(names)) < len(names) and list(self.tables.string_table).count(b"") > 1


def split_proto(name: str, data: bytes) -> ProtoFile | None:
    """None when `data` does not even start as profile.proto."""
    if not data or data[0] not in _FIRST_TAGS:
        return None
    proto = ProtoFile(data)
    tags = _walk(name, proto)
    typed = bool(tags & {_SAMPLE_TYPE, _PERIOD_TYPE})
    if proto.end == len(data):
        return proto if typed or {_SAMPLE, _STRING} <= tags else None
    # Text can pass for a few fields, but hardly for a type that has a name and a unit.
    kinds = [*proto.tables.sample_type, proto.tables.period_type]
    return proto if any(kind.type and kind.unit for kind in kinds) else None


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        value |= (data[at] & 0x7F) << shift
        at += 1
        if data[at - 1] < 0x80:
            return value, at
    raise DecodeError


def _field(name: str, data: bytes, at: int) -> tuple[int, int]:
    """The tag and the end of the field at `at`. Raises IndexError if the data ends within it."""
    tag, at = _varint(data, at)
    wire_type = tag & 7
    if wire_type == _VARINT and tag:
        return tag, _varint(data, at)[1]
    if wire_type == _DELIMITED:
        size, at = _varint(data, at)
    elif not (size := _FIXED_SIZES.get(wire_type, 0)):
        raise DecodeError
    if at + size > len(data):
        raise IndexError
    if size > ENTRY_SIZE_LIMIT:
        raise BrklabError(f"{name} has an entry past the limit of {ENTRY_SIZE_LIMIT // MIB} MiB")
    return tag, at + size


def _walk(name: str, proto: ProtoFile) -> set[int]:
    """Fill `proto` from its data, one run of like fields at a time. Returns the tags seen."""
    data, size = proto.data, len(proto.data)
    tags: set[int] = set()
    entries, strings_seen = 0, False
    try:
        while (start := proto.end) < size:
            tag, end = _field(name, data, start)
            entries += 1
            # Nearly every entry has a tag and a length of one byte each.
            stop = min(start + _BATCH, size - 0x81) if tag & 0x87 == _DELIMITED else 0
            while end < stop and data[end] == tag and (length := data[end + 1]) < 0x80:
                end += length + 2
                entries += 1
            if entries > ENTRY_LIMIT:
                raise BrklabError(f"{name} passes the limit of {ENTRY_LIMIT:,} entries")
            if tag == data[0] and tag in _OPENING_TAGS and strings_seen:
                proto.restarts.append(start)
                strings_seen = False
            strings_seen |= tag == _STRING
            if tag != _SAMPLE:
                proto.times += tag == _TIME and bool(proto.tables.time_nanos or not proto.times)
                proto.tables.MergeFrom(decode(data[start:end]))
            elif proto.batches and proto.batches[-1][1] == start < proto.batches[-1][0] + _BATCH:
                proto.batches[-1] = proto.batches[-1][0], end
            else:
                proto.batches.append((start, end))
            tags.add(tag)
            proto.end = end
    except IndexError:
        proto.cut = True
    except DecodeError:
        pass
    return tags
