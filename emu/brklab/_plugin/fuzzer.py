"""A search as a test: the same every time, and in the test's own process."""

from pathlib import Path

from brklab._api.fuzz import fuzz
from brklab._api.options import Options
from brklab._checks.findings import Result
from brklab._files import PathLike
from brklab._plugin.failures import frameless, require_pass


class Fuzzer:
    """What the `brklab_fuzz` fixture gives."""

    def __init__(self, guest: str, options: Options, root: Path) -> None:
        self._guest, self._options, self._root = guest, options, root

    def __repr__(self) -> str:
        return f"<Fuzzer of {self._guest}>"

    @frameless
    def __call__(
        self,
        *,
        cases: int = 10_000,
        seed: int = 0,
        jobs: int = 1,
        foreign_sbrk: bool = False,
        races: bool = False,
        out: PathLike | None = None,
    ) -> Result:
        """Sweep the boundaries and try `cases` random orders on each target. Findings fail.

        They are also saved in the folder `out`, which is relative to pytest's root folder.
        """
        result = fuzz(
            self._guest,
            seed=seed,
            cases=cases,
            jobs=jobs,
            foreign_sbrk=foreign_sbrk,
            races=races,
            out=out and self._root / out,
            **self._options,
        )
        require_pass(result)
        return result
