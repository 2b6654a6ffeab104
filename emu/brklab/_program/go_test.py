"""The paths that `go test -cover` gives a test program on its command line.

The program gets folders of those names in memory. Only the coverage profile is copied out.
"""

import posixpath
from collections.abc import Sequence
from contextlib import suppress

from brklab._files import write_bytes
from brklab._kernel.plan9.errors import Error
from brklab._kernel.plan9.memory_files import MemoryFile
from brklab._kernel.plan9.namespace import Namespace, absolute


class CoverageFiles:
    def __init__(self, namespace: Namespace, arguments: Sequence[str]) -> None:
        flags = dict(each.split("=", 1) for each in arguments if "=/" in each)
        self._namespace, self._profile = namespace, flags.get("-test.coverprofile", "")
        for folder in flags.get("-test.gocoverdir"), posixpath.dirname(self._profile):
            if folder:
                namespace.provide(absolute("/", folder))

    def save(self) -> None:
        with suppress(Error):
            file = self._namespace.find(absolute("/", self._profile))
            if isinstance(file, MemoryFile):
                write_bytes(self._profile, file.read(0, file.stat().length))
