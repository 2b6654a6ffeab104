"""`build`."""

from typing import Unpack

from brklab._api.options import Options, load, set_up
from brklab._engine.subject import locate
from brklab._errors import BrklabError
from brklab._files import PathLike, refuse_to_overwrite, write_bytes


def build(guest: PathLike, output: PathLike, **options: Unpack[Options]) -> None:
    """Write the guest's ELF file, for the one target in `targets`."""
    setup = set_up(guest, options)
    refuse_to_overwrite(output, locate(setup.guest.name), *setup.guest.extra.files)
    subjects = load(setup)
    if len(subjects) != 1:
        names = " or ".join(subject.image.target.name for subject in subjects)
        raise BrklabError(f"an ELF file is for one CPU; give one --target, such as {names}")
    write_bytes(output, subjects[0].image.content)
