"""The ways that a system call ends without a result, and Plan 9's words for its errors."""

from collections.abc import Hashable

BAD_ARGUMENT = "bad arg in system call"
BAD_FD = "fd out of range or not open"
BAD_NAME = "bad character in file name"
BAD_STAT = "malformed stat buffer"
BAD_USE = "inappropriate use of fd"
DENIED = "permission denied"
EXISTS = "file already exists"
HUNG_UP = "i/o on hungup channel"
INTERRUPTED = "interrupted"
IS_DIRECTORY = "file is a directory"
MISSING = "file does not exist"
NEGATIVE_OFFSET = "negative i/o offset"
NOT_DIRECTORY = "not a directory"
NOT_EMPTY = "directory is not empty"
SHORT_BUFFER = "i/o count too small"


class Error(Exception):
    """The call returns -1, and this becomes the proc's error string."""


class Unsupported(Error):
    """Plan 9 has this call, and brklab does not."""

    def __init__(self, call: str) -> None:
        super().__init__(f"{call} not supported")
        self.call = call


class Blocked(Exception):
    """The call is made again when `channel` is woken, or returns 0 after `milliseconds`."""

    def __init__(self, channel: Hashable, milliseconds: int | None = None) -> None:
        self.channel, self.milliseconds = channel, milliseconds
