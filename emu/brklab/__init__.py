"""brklab runs 386 and ARM allocators on an emulated brk, and checks what they do.

The names in `__all__` are the whole public API. Modules that start with an underscore are private.
Names are imported on first use, so that importing the package costs next to nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from brklab._api.build import build
    from brklab._api.compare import compare
    from brklab._api.explore import explore
    from brklab._api.fuzz import fuzz
    from brklab._api.init import init
    from brklab._api.options import Options
    from brklab._api.prove import prove
    from brklab._api.repair_profile import repair_profile
    from brklab._api.replay import replay
    from brklab._api.report import report
    from brklab._api.run import run
    from brklab._api.verify import verify
    from brklab._checks.findings import Finding, Proof, Result, Run
    from brklab._errors import BrklabError
    from brklab._plugin.fuzzer import Fuzzer
    from brklab._plugin.heap import Heap
    from brklab._profile.check import check_profile

_HOMES = {
    "BrklabError": "_errors",
    "Finding": "_checks.findings",
    "Fuzzer": "_plugin.fuzzer",
    "Heap": "_plugin.heap",
    "Options": "_api.options",
    "Proof": "_checks.findings",
    "Result": "_checks.findings",
    "Run": "_checks.findings",
    "build": "_api.build",
    "compare": "_api.compare",
    "explore": "_api.explore",
    "fuzz": "_api.fuzz",
    "check_profile": "_profile.check",
    "init": "_api.init",
    "prove": "_api.prove",
    "repair_profile": "_api.repair_profile",
    "report": "_api.report",
    "replay": "_api.replay",
    "run": "_api.run",
    "verify": "_api.verify",
}
__all__ = [
    "BrklabError",
    "Finding",
    "Fuzzer",
    "Heap",
    "Options",
    "Proof",
    "Result",
    "Run",
    "build",
    "check_profile",
    "compare",
    "explore",
    "fuzz",
    "init",
    "prove",
    "repair_profile",
    "replay",
    "report",
    "run",
    "verify",
]

if not TYPE_CHECKING:

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'brklab' has no attribute {name!r}")
        return getattr(import_module(f"brklab.{_HOMES[name]}"), name)

    def __dir__():
        return __all__
