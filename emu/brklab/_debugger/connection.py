"""The socket, and the framing of gdb's packets: `$`, the data, `#` and a checksum."""

import os
import re
import select
import socket
from contextlib import suppress

from brklab._errors import BrklabError
from brklab._text import printable

HOST = "127.0.0.1"
PACKET_SIZE = 0x4000
"""The most data that gdb may put in a packet."""
DATA_SIZE = PACKET_SIZE // 2
"""The most bytes in one reply. Each may take two characters."""
_LAST_PORT = 65535
_INTERRUPT = b"\x03"
_PACKET = re.compile(rb"\$([^$#]*)#(..)", re.DOTALL)
_RESERVED = re.compile(rb"[$#*}]")
_LINGER_SECONDS = 2


class Disconnected(Exception):
    """The other end has gone, or does not speak the protocol. The text says which."""


def listen(port: int) -> socket.socket:
    if not 0 <= port <= _LAST_PORT:
        raise BrklabError(f"--gdb takes a port from 1 to {_LAST_PORT}, or 0 for any free one")
    try:
        return socket.create_server((HOST, port), backlog=1)
    except OSError as error:
        why = os.strerror(error.errno or 0)
        raise BrklabError(
            f"cannot wait for gdb on {HOST}:{port}: {why}; --gdb 0 takes any free port"
        ) from None


def escaped(data: bytes) -> bytes:
    """Binary data, as a packet must hold it."""
    return _RESERVED.sub(lambda match: bytes([ord("}"), match[0][0] ^ 0x20]), data)


def _checksum(data: bytes) -> bytes:
    return b"%02x" % (sum(data) & 0xFF)


class Connection:
    """One gdb. TCP loses nothing, so no packet is ever sent twice."""

    def __init__(self, peer: socket.socket) -> None:
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._peer, self._unread = peer, b""
        self.acknowledges = True

    def _read(self) -> None:
        if len(self._unread) > 2 * PACKET_SIZE:
            raise Disconnected("gdb sent a packet that is too long")
        data = b""
        with suppress(OSError):
            data = self._peer.recv(PACKET_SIZE)
        if not data:
            raise Disconnected("gdb closed the connection")
        self._unread += data

    def _write(self, data: bytes) -> None:
        # The next read tells of a peer that has gone.
        with suppress(OSError):
            self._peer.sendall(data)

    def receive(self) -> bytes:
        """Wait for the next sound packet."""
        while True:
            while not (packet := _PACKET.search(self._unread)):
                self._read()
            self._unread = self._unread[packet.end() :]
            is_sound = packet[2].lower() == _checksum(packet[1])
            if self.acknowledges:
                self._write(b"+" if is_sound else b"-")
            if is_sound:
                return packet[1]

    def send(self, data: bytes) -> None:
        self._write(b"$%s#%s" % (data, _checksum(data)))

    def print(self, *lines: str) -> None:
        """On gdb's console. It listens only while the guest runs, or during a `monitor` command."""
        text = "".join(f"{printable(line)}\n" for line in lines)
        data, most = text.encode(errors="replace"), PACKET_SIZE // 4
        for start in range(0, len(data), most):
            self.send(b"O" + data[start : start + most].hex().encode())

    def was_interrupted(self) -> bool:
        """While the guest runs, and without waiting: whether the user has pressed Ctrl-C in gdb."""
        if select.select([self._peer], [], [], 0)[0]:
            self._read()
        before, found, after = self._unread.partition(_INTERRUPT)
        self._unread = before + after
        return bool(found)

    def close(self) -> None:
        """To close with input unread would reset the connection, and gdb could miss our last."""
        with self._peer, suppress(OSError):
            self._peer.shutdown(socket.SHUT_WR)
            self._peer.settimeout(_LINGER_SECONDS)
            self._peer.recv(PACKET_SIZE)
