"""The one file that gdb can fetch: the guest's image, from memory. No host file is ever opened."""

import re
import stat
import struct

from brklab._debugger.connection import DATA_SIZE, escaped
from brklab._debugger.symbol_file import symbol_file
from brklab._image.model import ELF_MAGIC, Image

_DESCRIPTOR = 1
# The protocol's own numbers for ENOENT, EBADF and EROFS.
_NO_FILE, _BAD_DESCRIPTOR, _READ_ONLY = b"F-1,2", b"F-1,9", b"F-1,1e"
_STATUS = struct.Struct(">8xI16xQ28x")
"""The mode and the size, in the protocol's `struct stat`."""


class ImageFile:
    """gdb knows it by a made-up `path`."""

    def __init__(self, image: Image) -> None:
        is_elf = image.content.startswith(ELF_MAGIC)
        self._content = image.content if is_elf else symbol_file(image)
        name = re.sub(r"[^\w.+-]", "_", image.name.rpartition("/")[2], flags=re.ASCII)
        self.path = f"/brklab/{image.target.name}/{name}".encode()

    def answer(self, request: str) -> bytes:
        """To what follows `vFile:`."""
        operation, _, rest = request.partition(":")
        first, *more = rest.split(",")
        if operation == "open":
            flags, _mode = (int(number, 16) for number in more)
            if bytes.fromhex(first) != self.path:
                return _NO_FILE
            return _READ_ONLY if flags else b"F%x" % _DESCRIPTOR
        if operation not in ("pread", "fstat", "close"):
            return b""
        if int(first, 16) != _DESCRIPTOR:
            return _BAD_DESCRIPTOR
        if operation == "close":
            return b"F0"
        if operation == "fstat":
            data = _STATUS.pack(stat.S_IFREG | stat.S_IRUSR, len(self._content))
        else:
            size, offset = (int(number, 16) for number in more)
            data = self._content[offset : offset + min(size, DATA_SIZE)]
        return b"F%x;%s" % (len(data), escaped(data))
