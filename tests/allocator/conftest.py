import pytest

from brklab._loader.guest import load_guests
from brklab._loader.spec import GuestSpec


@pytest.fixture
def allocator_of():
    """The allocator that brklab finds in a guest. Source is built for the 386."""

    def allocator_of(guest, **how):
        targets = ("386",) if not str(guest).endswith(".elf") else ()
        return load_guests(GuestSpec(str(guest), **{"targets": targets} | how))[0].allocator

    return allocator_of
