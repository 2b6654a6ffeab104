"""/net: TCP between the guest's own procs, over pipes. No host socket is ever involved.

Opening `tcp/clone` makes a numbered conversation. Commands written to its `ctl` announce a port or
connect to one, and opening its `listen` waits for a call. `cs` translates names to addresses.
"""

import re
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from itertools import count

from brklab._kernel.plan9 import errors
from brklab._kernel.plan9.errors import Blocked, Error
from brklab._kernel.plan9.files import File
from brklab._kernel.plan9.memory_files import Disk
from brklab._kernel.plan9.pipes import ClosedPipe, PipeEnd, new_pipe
from brklab._kernel.plan9.synthetic import Device, Listed, Opener, text_reader

_HOST = "127.0.0.1"
_ROUTES = f"127.0.0.0 /104 {_HOST} 4i ifc 0\n"
_BACKLOG = 256
_FIRST_PORT, _PORTS = 32768, 32768
_COMMAND_SIZE = 256


def _text(content: memoryview) -> str:
    return bytes(content[:_COMMAND_SIZE]).decode(errors="replace")


def _port(address: str) -> int:
    """Of `HOST!PORT` or `PORT`. 0 asks for any."""
    if not (match := re.fullmatch(r"(?:([^!]*)!)?([0-9]{1,5}|\*)", address)):
        raise Error("malformed address")
    if match[1] not in (None, "*", _HOST):
        raise Error("no route")
    return 0 if match[2] == "*" else int(match[2])


def _connection_server() -> File:
    answer = deque[bytes]()

    def ask(content: memoryview) -> None:
        network, host, service = [*_text(content).split("!"), "", ""][:3]
        if network not in ("tcp", "net") or not service.isdecimal():
            raise Error("cs: can't translate service")
        if host.lower().rstrip(".") in ("localhost", "brklab"):
            host = _HOST
        if not re.fullmatch(r"\*|[0-9.]+|.*:.*", host):
            raise Error("dns: name does not exist")
        answer.clear()
        answer.append(f"/net/tcp/clone {host}!{service}".encode())

    return Device("cs", lambda _offset, size: answer.pop()[:size] if answer else b"", ask)


class _Conversation:
    """It ends when the last of its files is closed. A listener has a queue of `calls`."""

    def __init__(self, network: "Loopback") -> None:
        self._network = network
        self._number = next(network.numbers)
        self._users = self.port = self._remote_port = 0
        self._end: PipeEnd | None = None
        self._closed = False
        self.calls: deque[_Conversation] | None = None
        self.directory = Listed(str(self._number), self._files)
        network.conversations[self._number] = self

    def _files(self) -> Iterator[File]:
        yield Opener("ctl", self.control)
        yield Opener("data", lambda: self._use(Device("data", self._read, self._write, self._drop)))
        yield Opener("listen", self._accept)
        yield Device("local", text_reader(lambda: f"{_HOST}!{self.port}\n"))
        yield Device("remote", text_reader(lambda: f"{_HOST}!{self._remote_port}\n"))

    def _use(self, file: File) -> File:
        self._users += 1
        return file

    def _drop(self) -> None:
        self._users -= 1
        if not self._users:
            self._hang_up()
            del self._network.conversations[self._number]

    def control(self) -> File:
        number = text_reader(lambda: str(self._number))
        return self._use(Device("ctl", number, self._command, self._drop))

    def _command(self, content: memoryview) -> None:
        verb, address, *_ = [*_text(content).split(), "", ""]
        if verb in ("hangup", "close"):
            self._hang_up()
        elif verb not in ("announce", "connect", "keepalive"):
            raise Error("unknown control request")
        elif verb != "keepalive":
            if self.port:
                raise Error("connection in use")
            (self._announce if verb == "announce" else self._connect)(_port(address))

    def _announce(self, port: int) -> None:
        if self._network.listener(port):
            raise Error("address in use")
        self.port, self.calls = port or self._network.spare_port(), deque()

    def _connect(self, port: int) -> None:
        network = self._network
        listener = network.listener(port)
        if not listener or listener.calls is None or len(listener.calls) >= _BACKLOG:
            raise Error("connection refused")
        answerer = _Conversation(network)
        answerer._users = 1
        self.port = answerer._remote_port = network.spare_port()
        answerer.port = self._remote_port = port
        self._end, answerer._end = new_pipe(network.disk, network.wake)
        listener.calls.append(answerer)
        network.wake(listener)

    def _accept(self) -> File:
        if self.calls is None:
            raise Error("not announced")
        if not self.calls:
            raise Blocked(self)
        answerer = self.calls.popleft()
        file = answerer.control()
        answerer._drop()
        return file

    def _hang_up(self) -> None:
        self._closed = True
        if self._end:
            self._end.close()
        while self.calls:
            self.calls.pop()._drop()
        self.calls = None
        self._network.wake(self)

    def _connected(self) -> PipeEnd:
        if not self._end:
            raise Error("not connected")
        return self._end

    def _read(self, offset: int, size: int) -> bytes:
        return self._connected().read(offset, size)

    def _write(self, content: memoryview) -> None:
        try:
            if content:
                self._connected().write(0, content)
        except ClosedPipe:
            # TCP learns that the other side has gone only from the answer to a write.
            if self._closed:
                raise Error(errors.HUNG_UP) from None
            self._closed = True


class Loopback:
    def __init__(self, disk: Disk, wake: Callable[[Hashable], None]) -> None:
        self.disk, self.wake = disk, wake
        self.conversations: dict[int, _Conversation] = {}
        self.numbers = count()
        self._ports = count()

    def listener(self, port: int) -> _Conversation | None:
        listeners = (each for each in self.conversations.values() if each.calls is not None)
        return next((each for each in listeners if each.port == port), None)

    def spare_port(self) -> int:
        ports = (_FIRST_PORT + number % _PORTS for number in self._ports)
        return next(port for port in ports if not self.listener(port))

    def _tcp(self) -> Iterator[File]:
        yield Opener("clone", lambda: _Conversation(self).control())
        yield from (conversation.directory for conversation in self.conversations.values())

    def directory(self) -> File:
        files = [
            Opener("cs", _connection_server),
            Device("iproute", text_reader(lambda: _ROUTES)),
            Listed("tcp", self._tcp),
        ]
        return Listed("net", lambda: files)
