"""Choosing the pool for `--jobs` and `--scheduler`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from brklab._errors import BrklabError
from brklab._search.pools.local import InlinePool, LocalPool
from brklab._search.pools.task import Pool, drop_executors

JOB_LIMIT = 256


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


@contextmanager
def open_pool(jobs: int | None, scheduler: str | None) -> Iterator[Pool]:
    if jobs is not None and not 1 <= jobs <= JOB_LIMIT:
        raise BrklabError(f"--jobs must be between 1 and {JOB_LIMIT}")
    if scheduler:
        from brklab._search.pools.dask import open_cluster

        with open_cluster(scheduler) as cluster:
            yield cluster
    elif (jobs := jobs or min(_cores(), JOB_LIMIT)) == 1:
        try:
            yield InlinePool()
        finally:
            drop_executors()
    else:
        local = LocalPool(jobs)
        try:
            yield local
        finally:
            local.close()
