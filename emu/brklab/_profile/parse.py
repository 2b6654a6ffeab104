"""Reading a profile: unwrapping the file, and telling its format."""

from typing import TYPE_CHECKING, TypeAlias

from brklab._files import PathLike, read_bytes
from brklab._profile.content import SIZE_LIMIT, Content, unwrap
from brklab._profile.other_formats import refusal, unrecognised
from brklab._profile.text.reader import TextFile, split_text

if TYPE_CHECKING:
    from brklab._profile.proto.reader import ProtoFile

# The protobuf library is imported only for a file that needs it.
Parsed: TypeAlias = "TextFile | ProtoFile | None"


def load(path: PathLike) -> Content:
    return unwrap(str(path), read_bytes(path, SIZE_LIMIT))


def parse(content: Content) -> Parsed:
    """None when too little of a damaged gzip file is left to tell its format."""
    name, data = content.name, content.data
    if text := split_text(name, data):
        return text
    if error := refusal(name, data):
        raise error
    from brklab._profile.proto.reader import split_proto

    proto = split_proto(name, data)
    if proto is None and not (content.cut or content.corruption):
        raise unrecognised(name, data)
    return proto
