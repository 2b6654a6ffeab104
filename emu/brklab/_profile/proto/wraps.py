"""Samples of profile.proto whose 32-bit byte counters wrapped."""

from brklab._profile.counts import Counts
from brklab._profile.findings import ESTIMATE_MARK
from brklab._profile.model import HEAP_TYPES
from brklab._profile.proto.reader import ProtoFile
from brklab._profile.proto.schema import Message
from brklab._profile.wraps import WRAP, Unwrapped, by_block_size, is_go_size


class SampleUnwrapper:
    """For a profile with sound tables."""

    def __init__(self, proto: ProtoFile) -> None:
        tables = proto.tables
        self.applies = proto.sample_types == HEAP_TYPES and all(
            location.address < WRAP for location in tables.location
        )
        strings = tables.string_table
        self._size_keys = {index for index, string in enumerate(strings) if string == b"bytes"}
        self._sampled = tables.period > 1
        # Sizes may be mixed in text that pprof converted, which sets drop_frames, and in brklab's
        # own profiles of Go, which have comments.
        comments = [c for c in map(proto.string, tables.comment) if not c.startswith(ESTIMATE_MARK)]
        self._from_go = not (tables.drop_frames or comments) and any(
            strings[function.name].startswith(b"runtime.") for function in tables.function
        )

    def size_label(self, sample: Message) -> Message | None:
        for label in sample.label:
            if label.key in self._size_keys and not label.str:
                return label
        return None

    def wrap(self, sample: Message, shown: Counts) -> Unwrapped | None:
        if shown.alloc_size < 0:
            return None  # A difference of two profiles.
        from_go = self._from_go and not self._sampled and self._is_mislabelled(sample)
        return by_block_size(shown, from_go=from_go)

    def is_lost(self, sample: Message, shown: Counts) -> bool:
        """Whether it wrapped, and Go has scaled or dropped the numbers that would undo that."""
        # Go drops the objects allocated if their bytes wrap to 0.
        dropped = shown.objects > shown.alloc_objects == shown.alloc_size == 0 > shown.size
        return self._from_go and (dropped or self._is_mislabelled(sample))

    def _is_mislabelled(self, sample: Message) -> bool:
        """Go's label is a record's bytes over its objects: a block size, until they wrap."""
        label = self.size_label(sample)
        return label is not None and not is_go_size(label.num)
