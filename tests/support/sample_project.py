"""A user's project that tests its allocator with the pytest plugin. The allocator has a fault."""

import shutil

from support.paths import TESTS


def copy_sample(folder):
    return shutil.copytree(TESTS / "plugin/sample", folder, dirs_exist_ok=True)


def fix_sample(folder):
    source = folder / "src/heap.c"
    source.write_text(source.read_text().replace("(size & ~(size_t)7)", "size"))
