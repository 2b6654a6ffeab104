import os

import pytest

from brklab._loader.guest import load_guests
from brklab._loader.spec import GuestSpec


@pytest.fixture
def dlmalloc():
    """The path of Doug Lea's malloc, which Debian's emscripten package holds."""
    return os.environ.get("BRKLAB_TEST_DLMALLOC") or pytest.skip("BRKLAB_TEST_DLMALLOC is not set")


@pytest.fixture
def write(tmp_path):
    """Writes a file in the scratch folder, and gives its path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def allocator_of():
    """The allocator that brklab finds in a guest. Source is built for the 386."""

    def allocator_of(guest, **how):
        targets = ("386",) if not str(guest).endswith(".elf") else ()
        return load_guests(GuestSpec(str(guest), **{"targets": targets} | how))[0].allocator

    return allocator_of
