import pytest

from support.debugging import Waiting


@pytest.fixture
def waiting(tmp_path):
    """Starts a command under --gdb, and ends it if the test does not."""
    started = []

    def start(*words):
        started.append(command := Waiting(tmp_path, *words))
        command.await_port()
        return command

    yield start
    for command in started:
        with command.process:
            command.process.kill()


@pytest.fixture
def replaying(waiting, write):
    def start(guest, script, *options):
        return waiting("replay", *options, guest, write("steps.calls", script))

    return start
