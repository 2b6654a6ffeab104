from pathlib import Path

import pytest


@pytest.fixture(scope="module", autouse=True)
def loopback_only(tmp_path_factory):
    """Holds every process that a test starts, client or worker, to loopback."""
    strays = tmp_path_factory.mktemp("sockets") / "strays"
    strays.touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).with_name("loopback")))
        patch.setenv("BRKLAB_TEST_STRAYS", str(strays))
        yield
    assert strays.read_text() == ""
