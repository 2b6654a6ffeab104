"""The messages of profile.proto.

The class is built at run time, because generated code is tied to one version of the library.
Strings are declared as bytes: pprof accepts names that are not UTF-8.
"""

from functools import cache
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

# Fields are numbered from 1 in the order given; `*` marks a repeated one.
_MESSAGES = {
    "Profile": """sample_type:*ValueType sample:*Sample mapping:*Mapping location:*Location
        function:*Function string_table:*bytes drop_frames:int64 keep_frames:int64
        time_nanos:int64 duration_nanos:int64 period_type:ValueType period:int64 comment:*int64
        default_sample_type:int64 doc_url:int64""",
    "ValueType": "type:int64 unit:int64",
    "Sample": "location_id:*uint64 value:*int64 label:*Label",
    "Label": "key:int64 str:int64 num:int64 num_unit:int64",
    "Mapping": """id:uint64 memory_start:uint64 memory_limit:uint64 file_offset:uint64
        filename:int64 build_id:int64 has_functions:bool has_filenames:bool
        has_line_numbers:bool has_inline_frames:bool""",
    "Location": "id:uint64 mapping_id:uint64 address:uint64 line:*Line is_folded:bool",
    "Line": "function_id:uint64 line:int64 column:int64",
    "Function": "id:uint64 name:int64 system_name:int64 filename:int64 start_line:int64",
}
_PACKAGE = "perftools.profiles"

# A class made at run time has no static type.
Message = Any


def new_profile(**fields: object) -> Message:
    return _profile_class()(**fields)


def decode(data: bytes) -> Message:
    """Raises DecodeError where pprof fails, which includes a known field of the wrong type."""
    message = _profile_class().FromString(data)
    size = message.ByteSize()
    message.DiscardUnknownFields()
    if message.ByteSize() != size:
        _refuse_mistyped_fields(_profile_class().FromString(data))
    return message


def _refuse_mistyped_fields(message: Message) -> None:
    """The library sets such a field aside as unknown."""
    known = message.DESCRIPTOR.fields_by_number
    unknown = UnknownFieldSet(message)
    if any(unknown[index].field_number in known for index in range(len(unknown))):
        raise DecodeError
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                _refuse_mistyped_fields(child)


@cache
def _profile_class() -> Any:
    field_type = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(
        name="profile.proto", package=_PACKAGE, syntax="proto3"
    )
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, declaration in enumerate(fields.split(), 1):
            name, kind = declaration.replace("*", "").split(":")
            field = message.field.add(name=name, number=number)
            if "*" in declaration:
                field.label = field_type.LABEL_REPEATED
            if kind in _MESSAGES:
                field.type, field.type_name = field_type.TYPE_MESSAGE, f".{_PACKAGE}.{kind}"
            else:
                field.type = field_type.Type.Value(f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{_PACKAGE}.Profile"))
