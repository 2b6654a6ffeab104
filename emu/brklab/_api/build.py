"""`build`."""

from typing import Unpack

from brklab._api.options import Options, request_for
from brklab._api.outputs import guarding
from brklab._errors import BrklabError
from brklab._files import PathLike, write_bytes


def build(guest: PathLike, output: PathLike, **options: Unpack[Options]) -> None:
    """Write the guest's ELF file, for the one target in `targets`."""
    with guarding(output):
        request = request_for(guest, options)
        guests = request.load()
        if len(guests) != 1:
            names = " or ".join(guest.image.target.name for guest in guests)
            raise BrklabError(f"an ELF file is for one CPU; give one --target, such as {names}")
        write_bytes(output, guests[0].image.content)
