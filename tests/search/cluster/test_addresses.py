import socket
import sys

import pytest

from brklab import BrklabError
from brklab._search.pools import dask as cluster


def refusal(address):
    with pytest.raises(BrklabError) as raised, cluster.open_cluster(address):
        pass
    return str(raised.value)


@pytest.mark.parametrize(
    "address",
    [
        "http://127.0.0.1:8787",
        "inproc://a/1/1",
        ":8786",
        "127.0.0.1:port",
        "127.0.0.1:1/x",
        "[",
        " ",
    ],
)
def test_what_is_no_address_is_refused_before_dask_sees_it(address, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "is not a scheduler's address" in refusal(address)


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert "brklab[cluster]" in refusal("127.0.0.1")


@pytest.mark.parametrize("listening", [False, True], ids=["closed", "silent"])
def test_a_port_with_no_scheduler(listening, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        if listening:
            ours.listen()
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        assert f"cannot reach a Dask scheduler at tcp://{address}: " in refusal(address)
