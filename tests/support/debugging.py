"""A brklab command that waits for gdb, and two clients for it: gdb, and a bare socket."""

import re
import socket
import subprocess

from support.paths import COMMAND
from support.toolchains import tool

_PATIENCE = 120


def frames(printed):
    """The function and the place of each frame of a backtrace that has a source line."""
    return re.findall(r"^#\d+ +(?:0x\w+ in )?(\w+) .* at \S*?([^/\s]+:\d+)$", printed, re.MULTILINE)


class Waiting:
    """`brklab COMMAND --gdb 0 ...`, once it has printed its port. It runs in `folder`."""

    def __init__(self, folder, command, *arguments):
        self._folder, self._stdout = folder, folder / "stdout.txt"
        with self._stdout.open("w") as stdout:
            self.process = subprocess.Popen(
                [COMMAND, command, "--gdb", "0", *map(str, arguments)],
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=subprocess.PIPE,
                text=True,
            )
        self.stderr = ""

    def await_port(self):
        while not (found := re.search(r"-ex 'target remote 127.0.0.1:(\d+)'\n", self.stderr)):
            line = self.process.stderr.readline()
            assert line, self.stderr
            self.stderr += line
        self.port = int(found[1])

    def start_gdb(self, *commands, file=None):
        commands = f"target remote 127.0.0.1:{self.port}", *commands
        words = [word for command in commands for word in ("-ex", command)]
        return subprocess.Popen(
            [tool("gdb-multiarch"), "-nx", "-batch", *words, *([file] if file else [])],
            cwd=self._folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def gdb(self, *commands, file=None):
        """All that gdb prints. The command has ended by then."""
        with self.start_gdb(*commands, file=file) as gdb:
            try:
                printed = gdb.communicate(timeout=_PATIENCE)[0]
            finally:
                gdb.kill()
        self.finish()
        return printed

    def finish(self):
        """Gives the exit status. A traceback fails the test."""
        self.process.wait(timeout=_PATIENCE)
        self.stderr += self.process.stderr.read()
        self.stdout = self._stdout.read_text()
        assert "Traceback" not in self.stderr, self.stderr
        return self.process.returncode


class Client:
    """It speaks gdb's protocol, for what gdb itself would not send or not show."""

    def __init__(self, port):
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=_PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._unread = b""

    def send(self, packet):
        data = packet.encode("latin-1")
        self.socket.sendall(b"$%s#%02x" % (data, sum(data) & 0xFF))

    def reply(self):
        while not (found := re.search(rb"\$([^#]*)#..", self._unread)):
            data = self.socket.recv(1 << 16)
            assert data, "brklab closed the connection"
            self._unread += data
        self._unread = self._unread[found.end() :]
        return found[1].decode("latin-1")

    def ask(self, packet):
        self.send(packet)
        return self.reply()

    def register(self, number):
        return int.from_bytes(bytes.fromhex(self.ask(f"p{number:x}")), "little")

    def set_register(self, number, value):
        return self.ask(f"P{number:x}={value.to_bytes(4, 'little').hex()}")
