import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

import brklab
from brklab._search.pools import dask as cluster
from support.paths import COMMAND

distributed = pytest.importorskip("distributed")

FUZZ = ("fuzz", "arena-half-fix", "--target", "386", "--seed", "7", "--cases", "30000")
EXPLORE = ("explore", "arena-half-fix", "--target", "386", "--depth", "8")


@contextmanager
def local_cluster(workers):
    """Dask's defaults would serve a dashboard on every interface."""
    with (
        distributed.LocalCluster(
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            processes=True,
            n_workers=workers,
            threads_per_worker=1,
        ) as local,
        distributed.Client(local, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def one_worker():
    with local_cluster(1) as client:
        yield client


@pytest.fixture
def two_workers():
    with local_cluster(2) as client:
        yield client


@pytest.fixture
def start(tmp_path):
    """Starts the command in a folder of its own, which no worker knows of."""
    started = []

    def start(*words):
        folder = tmp_path / str(len(started))
        folder.mkdir()
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen([COMMAND, *words, "--json", "-"], cwd=folder, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def result_of(process):
    output, errors = process.communicate(timeout=600)
    assert process.returncode == 1 and "Traceback" not in errors, errors
    return json.loads(output)


def busy_worker(client, process):
    """A worker in the middle of a unit, once some other unit is done."""
    scheduler = client.cluster.scheduler
    while process.poll() is None:
        if any(p.name == "brklab" and "compute" in p.all_durations for p in prefixes(scheduler)):
            for address, tasks in client.processing().items():
                if tasks:
                    return address
        time.sleep(0.005)
    pytest.fail(f"the search ended too soon: {process.communicate()}")


def prefixes(scheduler):
    return list(scheduler.task_prefixes.values())


def refusal(client):
    with (
        pytest.raises(brklab.BrklabError) as raised,
        cluster.open_cluster(client.scheduler.address),
    ):
        pass
    return str(raised.value)


@pytest.mark.slow
def test_a_small_search_gives_what_it_gives_locally(one_worker):
    search = {"guest": "arena-doubling", "depth": 4, "targets": ["386"]}
    local = brklab.explore(**search, jobs=1)
    assert local.findings
    assert brklab.explore(**search, scheduler=one_worker.scheduler.address) == local


@contextmanager
def other_path(client, folder):
    """While it lasts, the workers find packages' metadata only in `folder`."""

    def swap(new):
        old, sys.path[:] = sys.path[:], new
        return old

    [old] = client.run(swap, [str(folder)]).values()
    try:
        yield
    finally:
        client.run(swap, old)


def test_a_worker_without_brklab_or_with_another(one_worker, tmp_path):
    with cluster.open_cluster(one_worker.scheduler.address) as pool:
        assert pool.width == 3
    with other_path(one_worker, tmp_path):
        assert "has no brklab; install brklab" in refusal(one_worker)
    (tmp_path / "old/brklab-0.0.1.dist-info").mkdir(parents=True)
    (tmp_path / "old/brklab-0.0.1.dist-info/METADATA").write_text("Name: brklab\nVersion: 0.0.1\n")
    with other_path(one_worker, tmp_path / "old"):
        assert "has brklab 0.0.1; install brklab" in refusal(one_worker)


def test_a_worker_that_joins_later_checks_its_version_itself():
    with pytest.raises(brklab.BrklabError, match=r"a new worker has brklab .*install brklab 0.0.1"):
        cluster._unit("0.0.1", b"", b"", None)


def test_no_workers(monkeypatch):
    monkeypatch.setattr(cluster, "FIRST_WORKER_SECONDS", 0)
    with local_cluster(0) as client:
        assert "has had no workers" in refusal(client)


@pytest.mark.slow
@pytest.mark.parametrize("search", [FUZZ, EXPLORE], ids=["fuzz", "explore"])
def test_a_killed_worker_changes_nothing(search, two_workers, start):
    local = result_of(start(*search, "--jobs", "1"))
    pids = two_workers.run(os.getpid)
    remote = start(*search, "--scheduler", two_workers.scheduler.address)
    os.kill(pids[busy_worker(two_workers, remote)], signal.SIGKILL)
    assert result_of(remote) == local
    assert local["runs"][0]["findings"]


@pytest.mark.slow
def test_all_workers_share_the_work_and_the_space_is_sent_once(two_workers, start):
    with distributed.get_task_stream(two_workers) as stream:
        result_of(start(*FUZZ, "--scheduler", two_workers.scheduler.address))
    units = [task["worker"] for task in stream.data if "brklab" in str(task["key"])]
    assert len(set(units)) == 2
    assert len(stream.data) - len(units) == 1


@pytest.mark.slow
def test_the_width_follows_the_cluster(two_workers, monkeypatch):
    monkeypatch.setattr(cluster, "_COUNT_INTERVAL", 0)
    with cluster.open_cluster(two_workers.scheduler.address) as pool:
        assert pool.width == 6
        two_workers.cluster.scale(3)
        two_workers.wait_for_workers(3)
        assert pool.width == 9


@pytest.mark.slow
def test_ctrl_c_ends_a_search_and_frees_the_cluster(one_worker, start):
    process = start(*FUZZ[:4], "--time", "600", "--scheduler", one_worker.scheduler.address)
    busy_worker(one_worker, process)
    process.send_signal(signal.SIGINT)
    errors = process.communicate(timeout=20)[1]
    assert process.returncode == 130 and "Traceback" not in errors, errors
    assert not any(one_worker.processing().values())


@pytest.mark.slow
def test_a_scheduler_that_goes_away(start):
    with local_cluster(1) as client:
        process = start(*FUZZ[:4], "--time", "600", "--scheduler", client.scheduler.address)
        busy_worker(client, process)
        client.close()
        client.cluster.sync(client.cluster.scheduler.close)
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == 2 and "Traceback" not in errors, errors
    assert "lost the Dask scheduler" in errors


@pytest.mark.slow
def test_proofs_on_a_cluster_equal_those_here(one_worker):
    there = brklab.prove("arena-rounded", targets=["386"], scheduler=one_worker.scheduler.address)
    assert there == brklab.prove("arena-rounded", targets=["386"], jobs=1)
