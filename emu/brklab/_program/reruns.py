"""Running one program several times: on the same input, and without showing its output twice."""

import io
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

from msgspec.structs import replace

from brklab._program.launch import Launch
from brklab._words import MIB


class _Input:
    """As much of a stream as the kernels use. What has been read once is kept for the next run."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self.seekable = stream, stream.seekable
        self.kept = SpooledTemporaryFile(MIB)  # noqa: SIM115

    def _keep(self, data: bytes) -> bytes:
        self.kept.write(data)
        return data

    def read(self, size: int) -> bytes:
        data = self.kept.read(size)
        return data + self._keep(self._stream.read(size - len(data)))

    def readline(self, size: int) -> bytes:
        return self.kept.readline(size) or self._keep(self._stream.readline(size))


class _Output:
    """It drops as many bytes as were `shown` by earlier runs."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self.flush = stream, stream.flush
        self.written = self._shown = 0

    def write(self, data: bytes | memoryview) -> int:
        new = data[max(self._shown - self.written, 0) :]
        self.written += len(data)
        self._shown = max(self._shown, self.written)
        self._stream.write(new)
        return len(data)


class _Nowhere(io.RawIOBase):
    def write(self, data: bytes) -> int:  # type: ignore[override]
        return len(data)


class Reruns:
    """The streams of one program, for all its runs. Close it after the last."""

    def __init__(self, launch: Launch) -> None:
        self._launch, self._input = launch, _Input(launch.stdin)
        self._outputs = _Output(launch.stdout), _Output(launch.stderr)

    def launch(self, *, silent: bool = False) -> Launch:
        """For a run from the start."""
        self._input.kept.seek(0)
        for output in self._outputs:
            output.written = 0
        stdout, stderr = (cast(BinaryIO, _Nowhere() if silent else each) for each in self._outputs)
        return replace(
            self._launch, stdin=cast(BinaryIO, self._input), stdout=stdout, stderr=stderr
        )

    def close(self) -> None:
        self._input.kept.close()
