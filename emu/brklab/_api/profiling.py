"""The profiles that `run` was asked for: recording them, and writing the files."""

from collections.abc import Iterator
from pathlib import Path

from brklab._files import PathLike, write_bytes
from brklab._image.model import Image
from brklab._profile.model import Mapping
from brklab._profile.proto.writer import encode_proto
from brklab._profile.recorder import CpuRecorder, HeapRecorder
from brklab._profile.text.writer import encode_text
from brklab._text import count
from brklab._trace.events import Emit, Event

_TEXT_SUFFIXES = (".heap", ".txt", ".text")


class Profiling:
    """The heap and CPU profiles of one run. A path is None if that one is not wanted."""

    def __init__(
        self, heap: PathLike | None, cpu: PathLike | None, *, at_peak: bool, form: str | None
    ) -> None:
        self._heap_path, self._cpu_path, self._at_peak = heap, cpu, at_peak
        named_text = Path(heap or "").suffix.lower() in _TEXT_SUFFIXES
        self._as_text = form == "text" if form else named_text
        self._heap, self._cpu = HeapRecorder(), CpuRecorder()

    def before(self, sink: Emit | None) -> Emit:
        def emit(event: Event) -> None:
            if self._heap_path:
                self._heap.observe(event)
            self._cpu.observe(event)
            if sink:
                sink(event)

        return emit

    def write(self, image: Image, period: int | None) -> Iterator[str]:
        """Write the files, and give a note on each."""
        mappings = _mappings(image)
        if path := self._heap_path:
            profile = self._heap.profile(mappings, at_peak=self._at_peak, by_size=not self._as_text)
            write_bytes(path, (encode_text if self._as_text else encode_proto)(profile))
            blocks, _, live, size = profile.totals().values()
            yield (
                f"wrote {path}: {count(blocks, 'block')} allocated; {live:,} in use at "
                f"{'the peak' if self._at_peak else 'exit'}, with {count(size, 'byte')}"
            )
        if (path := self._cpu_path) and period:
            profile = self._cpu.profile(mappings, period)
            write_bytes(path, encode_proto(profile))
            samples = count(profile.totals()["samples"], "sample")
            yield f"wrote {path}: {samples}, one every {count(period, 'instruction')}"


def _mappings(image: Image) -> tuple[Mapping, ...]:
    return tuple(
        Mapping(load.address, load.end, image.name, max(image.content.find(load.data), 0))
        for load in image.loads
        if load.executable
    )
