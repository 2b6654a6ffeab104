"""Repairs of profile.proto: splitting joined profiles, closing a cut one, unwrapping counters."""

from itertools import chain, pairwise

from google.protobuf.message import DecodeError

from brklab._errors import BrklabError
from brklab._profile.changes import Repairs
from brklab._profile.content import PROFILE_LIMIT, Content
from brklab._profile.counts import Counts
from brklab._profile.findings import ESTIMATE_MARK, Findings, plural
from brklab._profile.proto.check import check_proto
from brklab._profile.proto.reader import ProtoFile, split_proto
from brklab._profile.proto.schema import decode, new_profile
from brklab._profile.proto.wraps import SampleUnwrapper


def repair_proto(content: Content, proto: ProtoFile, repairs: Repairs) -> list[bytes]:
    """One message for each profile. Whether they are sound is for the caller to check."""
    data = proto.data
    members = [end for end in content.member_ends if 0 < end < len(data)]
    starts = sorted(set(members or proto.restarts)) if proto.concatenated else []
    if len(starts) >= PROFILE_LIMIT:
        raise BrklabError(f"{content.name} passes the limit of {PROFILE_LIMIT:,} profiles")
    messages = [data[start:end] for start, end in pairwise([0, *starts, len(data)])]
    if (content.cut or proto.cut) and (closed := _closed(content.name, messages[-1])):
        data, message = closed
        if repairs.allow("cut", message, exact=False):
            messages[-1] = data
    return [_unwrapped(content.name, message, repairs) for message in messages]


def _checks_failed(name: str, proto: ProtoFile) -> set[str]:
    findings = check_proto(name, proto, Findings(), damaged=False).findings
    return {finding.check for finding in findings if finding.level == "error"}


def _unwrapped(name: str, data: bytes, repairs: Repairs) -> bytes:
    """`data` itself, unless wrapped samples are its only fault."""
    proto = split_proto(name, data)
    try:
        if proto is None or _checks_failed(name, proto) != {"wrap-record"}:
            return data
    except BrklabError:
        return data  # One of several joined profiles may be of another kind.
    unwrapper, profile, marked = SampleUnwrapper(proto), decode(data), repairs.estimates
    for number, sample in enumerate(profile.sample, 1):
        shown = Counts.of_values(sample.value)
        if wrap := unwrapper.wrap(sample, shown):
            message = f"sample {number}: {wrap.describe_repair(shown)}"
            if repairs.allow("wrap-record", message, exact=wrap.exact):
                sample.value[:] = wrap.counts.as_values()
                if label := unwrapper.size_label(sample):
                    label.num = wrap.block
    if repairs.estimates > marked:
        profile.comment.append(len(profile.string_table))
        profile.string_table.append((ESTIMATE_MARK + repairs.describe_estimates(marked)).encode())
    return bytes(profile.SerializeToString())


def _closed(name: str, data: bytes) -> tuple[bytes, str] | None:
    """The whole entries of a cut message, marked, and what was done; None if that is unsound.

    Writers put the strings last, so names are lost first. They get placeholders.
    """
    proto = split_proto(name, data)
    if proto is None or not all(kind.name and kind.unit for kind in proto.sample_types):
        return None
    kept = len(proto.tables.string_table)
    labels = (label for sample in proto.samples() for label in sample.label)
    in_labels = (max(label.key, label.str, label.num_unit) for label in labels)
    try:
        lost = range(kept, max(chain(proto.string_indexes(), in_labels)) + 1)
    except DecodeError:
        return None
    if len(lost) > len(data):
        return None
    message = f"kept the whole entries of a cut file; {plural(len(lost), 'name')} lost"
    strings = [*(f"(lost {index})" for index in lost), ESTIMATE_MARK + message]
    ending = new_profile(string_table=map(str.encode, strings), comment=[kept + len(lost)])
    data = data[: proto.end] + ending.SerializeToString()
    closed = split_proto(name, data)
    sound = closed and _checks_failed(name, closed) <= {"wrap-record"}
    return (data, message) if sound else None
