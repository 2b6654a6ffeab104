"""A search leaves its caller's process as it was."""

import io
import multiprocessing
import signal
import time

import brklab


def test_the_callers_children_and_signal_handler_outlive_a_search():
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(60,))

    class Log(io.StringIO):
        def write(self, text):
            if child.pid is None:
                child.start()

    try:
        assert brklab.explore("arena-rounded", 3, targets=["386"], jobs=2, log=Log()).findings
        assert multiprocessing.active_children() == [child]
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        child.kill()
