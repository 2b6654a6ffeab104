"""Where the files that tests share are."""

import sys
from pathlib import Path

TESTS = Path(__file__).parents[1]
ROOT = TESTS.parent
BUNDLED = ROOT / "guest"
GUESTS = TESTS / "guests"
FIRMWARE = GUESTS / "firmware"
MISBEHAVING = GUESTS / "misbehaving.c"
BUMP_HEAP = GUESTS / "bump.c"
SCRIPT = BUNDLED / "examples/out-of-memory.calls"
LOG = BUNDLED / "examples/out-of-memory.log"
COMMAND = Path(sys.executable).with_name("brklab")
