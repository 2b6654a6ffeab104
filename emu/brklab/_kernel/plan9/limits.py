"""What a guest may use up. To pass a limit ends the run: an error could be ignored for ever."""

from brklab._words import MIB

PROCS = 1000
STACK_BYTES = 512 * MIB
DESCRIPTORS = 1000
FILES = 50_000
FILE_BYTES = 256 * MIB
OUTPUT_BYTES = 256 * MIB
OUTPUT_WRITES = 1_000_000


class LimitReached(Exception):
    def __init__(self, limit: int, what: str) -> None:
        amount = f"{limit // MIB} MiB of" if limit % MIB == 0 else f"{limit:,}"
        super().__init__(f"the guest passed the limit of {amount} {what}")


class Meter:
    def __init__(self, limit: int, what: str) -> None:
        self._limit, self._what = limit, what
        self._used = 0

    def add(self, amount: int) -> None:
        if self._used + amount > self._limit:
            raise LimitReached(self._limit, self._what)
        self._used += amount


class OutputMeter:
    """What goes to standard output and error together."""

    def __init__(self) -> None:
        self._writes = Meter(OUTPUT_WRITES, "writes to standard output and error")
        self._bytes = Meter(OUTPUT_BYTES, "output")

    def add_write(self, size: int) -> None:
        self._writes.add(1)
        self._bytes.add(size)


class Storage:
    """What files and pipes hold, in memory and on the host together."""

    def __init__(self) -> None:
        self.files = Meter(FILES, "files")
        self.bytes = Meter(FILE_BYTES, "data in files and pipes")
