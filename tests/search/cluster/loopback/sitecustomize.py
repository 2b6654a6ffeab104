"""On PYTHONPATH, this stops and logs each use of a socket address that is not loopback."""

import os
import sys
from pathlib import Path

_ADDRESSED = ("socket.bind", "socket.connect", "socket.sendto")
_NAMED = ("socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr")


def _guard(event, arguments):
    if event in _ADDRESSED and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    elif event in _NAMED:
        host = arguments[0]
    else:
        return
    if host != "127.0.0.1":
        with Path(os.environ["BRKLAB_TEST_STRAYS"]).open("a") as log:
            print(event, repr(host), file=log)
        raise OSError(f"{host!r} is not loopback")


sys.addaudithook(_guard)
