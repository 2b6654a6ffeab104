"""`repair_profile`."""

from brklab._api.outputs import guarding
from brklab._files import PathLike
from brklab._profile.changes import ProfileRepair
from brklab._profile.repair import write_repaired


def repair_profile(path: PathLike, output: PathLike, *, estimate: bool = False) -> ProfileRepair:
    """Write the repaired profile to `output`; a sound one is copied. The input never changes.

    Only exact repairs are made, unless `estimate` is set. If the input holds several profiles,
    the second goes to `output` with `.2` before its suffixes, and so on.
    """
    with guarding(output):
        return write_repaired(path, output, estimate=estimate)
