"""The one name space that all procs see: a tree in memory, with devices and a host folder in it.

As on Plan 9, `..` is resolved in the name, before any file is looked at.
"""

import posixpath
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from brklab._errors import BrklabError
from brklab._kernel.plan9 import errors
from brklab._kernel.plan9.errors import Error, Unsupported
from brklab._kernel.plan9.files import USER, File, checked_name, encode
from brklab._kernel.plan9.memory_files import Disk, MemoryDirectory, MemoryFile

_DEVICE_NAMES = {"#c": "/dev", "#e": "/env", "#p": "/proc", "#I": "/net"}
_HOME = f"/usr/{USER}"
_SPARE_MOUNT = "/n/host"


def absolute(directory: str, name: str) -> str:
    if not name:
        raise Error(errors.MISSING)
    if name.startswith("#"):
        device, _, rest = name.partition("/")
        if device == "#d":
            # Go opens this first when it starts a program, and for nothing else.
            raise Unsupported("starting another program")
        if device not in _DEVICE_NAMES:
            raise Error("unknown device in # filename")
        name = f"{_DEVICE_NAMES[device]}/{rest}"
    return "/" + posixpath.normpath(posixpath.join(directory, name)).lstrip("/")


class Namespace:
    def __init__(self, disk: Disk, environment: Mapping[str, str]) -> None:
        self._disk = disk
        self._root = MemoryDirectory(disk, None, "/")
        self._directory("/tmp")
        self._directory(_HOME)
        variables = self._directory("/env")
        for name, value in {"user": USER, "home": _HOME, **environment}.items():
            try:
                file = MemoryFile(disk, variables, checked_name(name), 0o664)
            except Error:
                raise BrklabError(f"{name!r} cannot name a Plan 9 environment variable") from None
            file.write(0, memoryview(encode(value)))

    def _directory(self, path: str) -> MemoryDirectory:
        directory = self._root
        for name in filter(None, path.split("/")):
            entry = directory.entries.get(name) or MemoryDirectory(self._disk, directory, name)
            assert isinstance(entry, MemoryDirectory)
            directory = entry
        return directory

    def provide(self, path: str) -> None:
        """Make a folder in memory, unless something is there or in its way."""
        with suppress(Error):
            directory: File = self._root
            for name in filter(None, path.split("/")):
                if isinstance(directory, MemoryDirectory) and name not in directory.entries:
                    MemoryDirectory(self._disk, directory, name)
                directory = directory.walk(name)

    def mount(self, path: str, file: File) -> None:
        parent, name = posixpath.split(path)
        self._directory(parent).entries[name] = file

    def grant(self, folder: Path, *, writable: bool) -> str:
        """Show a host folder under its own path, and return the directory to start in."""
        from brklab._kernel.plan9.host_folder import HostFile, HostFolder

        root = folder.resolve()
        taken = not root.name or f"/{root.parts[1]}" in _DEVICE_NAMES.values()
        path = _SPARE_MOUNT if taken else root.as_posix()
        self.mount(path, HostFile(HostFolder(self._disk, root, writable=writable), root, root))
        here = Path.cwd()
        return absolute(path, here.relative_to(root).as_posix()) if root in here.parents else path

    def find(self, path: str) -> File:
        file: File = self._root
        for name in filter(None, path.split("/")):
            file = file.walk(name)
        return file
