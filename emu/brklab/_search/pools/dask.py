"""A pool on a Dask cluster. All that a unit needs travels with it, so workers share no disk.

Dask runs a lost unit again, to the same result. A plan is sent once, as a task of its own:
scattered data would be lost with the worker that held it, but a task can be run again.
"""

import logging
import pickle
import threading
import time
import uuid
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import urlsplit

from brklab._errors import BrklabError
from brklab._search.executor import UnitResult
from brklab._search.pools.task import Deadline, Pending, Pool, Task, perform

CONNECT_SECONDS = 5
FIRST_WORKER_SECONDS = 10
LOST_WORKERS_SECONDS = 120
_DEFAULT_PORT = 8786
_UNITS_PER_THREAD = 3
_COUNT_INTERVAL = 1.0
_RESULT_INTERVAL = 5.0
_CLIENT_LOGS = ("distributed", "distributed.client")

# Dask's client and futures are largely untyped.
_Client: TypeAlias = Any
_DaskFuture: TypeAlias = Any


@cache
def _own_version() -> str:
    return metadata.version("brklab")


def _mismatch(who: str, found: object, wanted: str) -> BrklabError:
    has = f"brklab {found}" if isinstance(found, str) else "no brklab"
    return BrklabError(f"{who} has {has}; install brklab {wanted} on the whole cluster")


def _unit(version: str, plan: bytes, unit: bytes, deadline: Deadline | None) -> UnitResult:
    """Runs on a worker, which may have joined since the cluster's versions were checked."""
    if version != _own_version():
        raise _mismatch("a new worker", _own_version(), version)
    return perform(Task(plan, pickle.loads(unit), deadline))


class _Cluster:
    def __init__(self, client: _Client, address: str) -> None:
        self._client, self._address = client, address
        self._name, self._sent = f"brklab-{uuid.uuid4().hex}", 0
        self._plans: dict[bytes, _DaskFuture] = {}
        self._threads, self._counted = 0, -_COUNT_INTERVAL

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            lost = isinstance(error, CancelledError | OSError) or self._client.status != "running"
            if lost and not isinstance(error, BrklabError):
                raise BrklabError(f"lost the Dask scheduler at {self._address}") from None
            raise

    def _count_threads(self) -> int:
        if time.monotonic() - self._counted >= _COUNT_INTERVAL:
            with self._talking():
                self._threads = sum(self._client.nthreads().values())
            self._counted = time.monotonic()
        return self._threads

    @property
    def width(self) -> int:
        return max(_UNITS_PER_THREAD * self._count_threads(), 1)

    def wait_for_workers(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self._count_threads():
            if time.monotonic() > deadline:
                raise BrklabError(
                    f"the Dask cluster at {self._address} has had no workers for {seconds} "
                    f"seconds; `dask worker {self._address} --nthreads 1` starts one"
                )
            time.sleep(_COUNT_INTERVAL)

    def check_versions(self) -> None:
        """The scheduler unpickles tasks, so it needs brklab too. The question itself does not."""
        client = self._client
        with self._talking():
            answers = client.run(metadata.version, "brklab", on_error="return")
            # A worker that cannot be reached is on its way out, and will get no units.
            found = {f"the worker {a}": v for a, v in answers.items() if not isinstance(v, OSError)}
            try:
                found["the scheduler"] = client.run_on_scheduler(metadata.version, "brklab")
            except metadata.PackageNotFoundError:
                found["the scheduler"] = None
        for who, version in found.items():
            if version != _own_version():
                raise _mismatch(who, version, _own_version())

    def submit(self, task: Task) -> Pending:
        """Dask spreads tasks of one name evenly. The oldest is needed first, so it goes first."""
        self._sent += 1
        with self._talking():
            if task.plan not in self._plans:
                with warnings.catch_warnings():
                    warnings.filterwarnings("ignore", "Sending large graph")
                    self._plans[task.plan] = self._client.submit(bytes, task.plan, pure=False)
            arguments = self._plans[task.plan], pickle.dumps(task.unit), task.deadline
            key, priority = (self._name, self._sent), -self._sent
            future = self._client.submit(
                _unit, _own_version(), *arguments, key=key, priority=priority
            )
        return _Ticket(self, future)

    def collect(self, future: _DaskFuture) -> UnitResult:
        from distributed import KilledWorker

        while True:
            with self._talking():
                try:
                    result: UnitResult = future.result(timeout=_RESULT_INTERVAL)
                    return result
                except TimeoutError:
                    self.wait_for_workers(LOST_WORKERS_SECONDS)
                except KilledWorker:
                    raise BrklabError("Dask workers keep dying; are they out of memory?") from None
                except ModuleNotFoundError as error:
                    raise BrklabError(f"a worker cannot load brklab: {error}") from None


class _Ticket(NamedTuple):
    cluster: _Cluster
    future: _DaskFuture

    def result(self) -> UnitResult:
        return self.cluster.collect(self.future)


def _full_address(address: str) -> str:
    """Dask's other schemes are of no use between processes, or need special hardware."""
    with suppress(ValueError):
        url = urlsplit(address if "://" in address else f"tcp://{address}")
        if url.scheme in ("tcp", "tls") and url.hostname and url.path in ("", "/"):
            port = f":{_DEFAULT_PORT}" if url.port is None else ""
            return f"{url.scheme}://{url.netloc}{port}"
    raise BrklabError(f"{address!r} is not a scheduler's address, such as tcp://127.0.0.1:8786")


def _connect(address: str) -> _Client:
    """In a thread, because Dask would wait for ever on a server that accepts and says nothing."""
    try:
        from distributed import Client
    except ImportError:
        raise BrklabError(
            "--scheduler needs Dask, which the extra brklab[cluster] brings; "
            "in brklab's folder, run: pip install '.[cluster]'"
        ) from None
    make: Any = Client
    connected = Future[_Client]()

    def attempt() -> None:
        try:
            connected.set_result(make(address, timeout=CONNECT_SECONDS, set_as_default=False))
        except Exception as error:
            connected.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    try:
        return connected.result(2 * CONNECT_SECONDS)
    except TimeoutError:
        why = "what listens there does not answer"
    except Exception as error:
        why = str(error) or type(error).__name__
    raise BrklabError(f"cannot reach a Dask scheduler at {address}: {why}")


@contextmanager
def _quiet_client() -> Iterator[None]:
    """Dask logs a lost connection as tracebacks, ahead of our own account of it."""
    levels = {log: log.level for log in map(logging.getLogger, _CLIENT_LOGS)}
    for log in levels:
        log.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for log, level in levels.items():
            log.setLevel(level)


@contextmanager
def open_cluster(address: str) -> Iterator[Pool]:
    """On the way out, the units that have not started are dropped. The cluster stays up."""
    address = _full_address(address.strip())
    client = _connect(address)
    with _quiet_client():
        try:
            cluster = _Cluster(client, address)
            cluster.wait_for_workers(FIRST_WORKER_SECONDS)
            cluster.check_versions()
            yield cluster
        finally:
            with suppress(OSError):
                client.close(timeout=CONNECT_SECONDS)
