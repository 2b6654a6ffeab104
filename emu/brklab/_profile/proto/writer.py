"""Writing the model as gzipped profile.proto. The same profile always gives the same bytes."""

from brklab._profile.content import gzipped
from brklab._profile.model import Frame, Profile, SourceLine, ValueType
from brklab._profile.proto.schema import new_profile


def encode_proto(profile: Profile) -> bytes:
    return gzipped(_Encoder(profile).encode())


class _Encoder:
    """Numbers strings, functions and locations in the order of their first use."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._message = new_profile(period=profile.period, duration_nanos=profile.duration_nanos)
        self._strings = {"": 0}
        self._functions: dict[tuple[str, str], int] = {}
        self._locations: dict[Frame, int] = {}

    def encode(self) -> bytes:
        profile, message, string = self._profile, self._message, self._string
        for kind in profile.sample_types:
            message.sample_type.add(**self._value_type(kind))
        message.MergeFrom(new_profile(period_type=self._value_type(profile.period_type)))
        message.default_sample_type = string(profile.default_sample_type)
        message.comment.extend(map(string, profile.comments))
        for number, mapping in enumerate(profile.mappings, 1):
            message.mapping.add(
                id=number,
                memory_start=mapping.start,
                memory_limit=mapping.limit,
                file_offset=mapping.offset,
                filename=string(mapping.file),
                build_id=string(mapping.build_id),
            )
        for sample in profile.samples:
            if len(sample.values) != len(profile.sample_types):
                raise ValueError(f"{sample.values} does not match {profile.sample_types}")
            stack = [self._location(frame) for frame in sample.stack]
            labels = message.sample.add(location_id=stack, value=sample.values).label
            for key, value, unit in sample.labels:
                if isinstance(value, str):
                    labels.add(key=string(key), str=string(value))
                else:
                    labels.add(key=string(key), num=value, num_unit=string(unit))
        message.string_table.extend(text.encode(errors="replace") for text in self._strings)
        return bytes(message.SerializeToString(deterministic=True))

    def _string(self, text: str) -> int:
        return self._strings.setdefault(text, len(self._strings))

    def _value_type(self, kind: ValueType) -> dict[str, int]:
        return {"type": self._string(kind.name), "unit": self._string(kind.unit)}

    def _function(self, source: SourceLine) -> int:
        key = source.function, source.file
        if key not in self._functions:
            number = self._functions[key] = len(self._functions) + 1
            name, file = map(self._string, key)
            self._message.function.add(id=number, name=name, system_name=name, filename=file)
        return self._functions[key]

    def _location(self, frame: Frame) -> int:
        if number := self._locations.get(frame):
            return number
        number = self._locations[frame] = len(self._locations) + 1
        location = self._message.location.add(id=number, address=frame.address)
        for source in frame.lines:
            location.line.add(function_id=self._function(source), line=source.line)
        for mapping in self._message.mapping:
            if mapping.memory_start <= frame.address < mapping.memory_limit:
                location.mapping_id = mapping.id
                # These tell pprof that it needs no binary to name the frames.
                mapping.has_functions |= bool(frame.lines)
                mapping.has_filenames |= any(source.file for source in frame.lines)
                mapping.has_line_numbers |= any(source.line for source in frame.lines)
                mapping.has_inline_frames |= len(frame.lines) > 1
                break
        return number
