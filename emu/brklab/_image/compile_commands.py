"""The flags that a project's own build gives a file, from its compile_commands.json.

Only those that change the meaning of the source are kept. brklab chooses the code to generate.
"""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec

from brklab._errors import BrklabError
from brklab._files import read_text
from brklab._image.target import Target, all_targets
from brklab._words import MIB

_FILE_NAME, _SIZE_LIMIT = "compile_commands.json", 256 * MIB
_FOLDER_FLAGS = "-I", "-isystem", "-iquote", "-idirafter"
_FILE_FLAGS = "-include", "-imacros"
_VALUE_FLAGS = "|".join([*_FOLDER_FLAGS, *_FILE_FLAGS, "-D", "-U"])
_WITH_VALUE = re.compile(f"-?({_VALUE_FLAGS})(?!-)(.*)", re.DOTALL)
_LANGUAGE_FLAG = re.compile(
    r"-std=.*|-f(no-)?(short-enums|(un)?signed-char|ms-extensions|exceptions|rtti|wrapv)"
    r"|-fpack-struct(=\d+)?"
)


_Text = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*$")]


class _Entry(msgspec.Struct):
    directory: _Text
    file: _Text
    command: _Text = ""
    arguments: list[_Text] = []


def _split(text: str, origin: Path) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise BrklabError(f"{origin} has a command that cannot be read: {error}") from None


class CompileCommands:
    """`path` is the file, or the folder that holds it."""

    def __init__(self, path: Path) -> None:
        self.path = path = path / _FILE_NAME if path.is_dir() else path
        try:
            self._entries = msgspec.json.decode(read_text(path, _SIZE_LIMIT), type=list[_Entry])
        except (msgspec.DecodeError, RecursionError) as error:
            raise BrklabError(f"{path} is not a list of compile commands: {error}") from None

    def _folder(self, entry: _Entry) -> Path:
        return self.path.parent / entry.directory

    def _entry(self, source: Path) -> _Entry | None:
        named = (each for each in self._entries if each.file.endswith(source.name))
        wanted = source.resolve()
        return next((e for e in named if (self._folder(e) / e.file).resolve() == wanted), None)

    def _words(self, entry: _Entry) -> Iterator[str]:
        for word in entry.arguments or _split(entry.command, self.path):
            response = self._folder(entry) / word[1:]
            yield from _split(read_text(response, MIB), response) if word[:1] == "@" else [word]

    def _entry_of(self, source: Path, guest: Path) -> _Entry:
        """A file that the project does not compile, such as a header, borrows another's flags."""
        if entry := self._entry(source) or self._entry(guest):
            return entry
        if guest.suffix.lower().startswith(".h") and self._entries:
            return self._entries[0]
        raise BrklabError(f"{self.path} has no command for {guest}; was the project moved?")

    def flags(self, source: Path, guest: Path) -> list[str]:
        entry, flags = self._entry_of(source, guest), []
        words, folder = self._words(entry), self._folder(entry)
        same_language = Path(entry.file).suffix == source.suffix
        for word in words:
            if match := _WITH_VALUE.fullmatch(word):
                flag, value = match[1], match[2].removeprefix("=") or next(words, "")
                # A file to include may also be found along the search path.
                local = flag in _FOLDER_FLAGS or (flag in _FILE_FLAGS and (folder / value).exists())
                flags += [flag, str((folder / value).resolve()) if local else value]
            elif _LANGUAGE_FLAG.fullmatch(word) and (same_language or word[1] == "f"):
                flags.append(word)
        return flags

    def target(self, guest: Path) -> Target | None:
        """The one for the CPU that the project names, since its headers may hold assembly."""
        words = self._words(self._entry_of(guest, guest))
        cpus = [word.partition("=")[2] for word in words if word.startswith(("-mcpu=", "-march="))]
        fitting = (
            target
            for target in reversed(all_targets().values())
            if target.gcc_cpus and any(re.match(target.gcc_cpus, cpu) for cpu in cpus)
        )
        return next(fitting, None)
