"""What gdb may ask of a stopped guest. An empty reply tells it that a packet is not supported."""

import re
import struct
from collections.abc import Callable
from typing import Literal

from brklab._debugger.connection import DATA_SIZE, PACKET_SIZE, Connection, escaped
from brklab._debugger.image_file import ImageFile
from brklab._debugger.points import Point, Points
from brklab._debugger.state import GuestState, Refused
from brklab._process.process import Process

Action = Literal["continue", "step", "detach", "kill"]

_OK, _ERROR = b"OK", b"E01"
_NUMBER = "([0-9a-fA-F]{1,16})"
_FEATURES = b"QStartNoAckMode+;qXfer:features:read+;qXfer:exec-file:read+;swbreak+;vContSupported+"
# A signal that gdb passes on is dropped: it was only our reason for the stop.
_ACTIONS: dict[str, Action] = {
    "c|C..|vCont;[cC].*": "continue",
    "s|S..|vCont;[sS].*": "step",
    "D.*": "detach",
    "k|vKill;.*": "kill",
}
_FIXED_REPLIES = {
    "qSupported.*": b"PacketSize=%x;%s" % (PACKET_SIZE, _FEATURES),
    r"vCont\?": b"vCont;c;C;s;S",
    "qAttached.*": b"1",  # so that to quit gdb lets the guest finish
    "qC": b"QC1",
    "qfThreadInfo": b"m1",
    "qsThreadInfo": b"l",
    "[HT].*": _OK,
}


def _part(data: bytes, offset: str, size: str) -> bytes:
    """The reply to a qXfer read."""
    start = int(offset, 16)
    end = start + min(int(size, 16), DATA_SIZE)
    return (b"m" if end < len(data) else b"l") + escaped(data[start:end])


def _words(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}I", *values).hex().encode()


class Commands:
    """The answers to one gdb."""

    def __init__(
        self, connection: Connection, process: Process, state: GuestState, points: Points
    ) -> None:
        self._connection, self._process = connection, process
        self._state, self._points, self._file = state, points, ImageFile(process.image)
        self._stop_reply = b""
        self._handlers: dict[str, Callable[..., bytes]] = {
            r"\?": lambda: self._stop_reply,
            "g": lambda: _words(*state.registers()),
            f"p{_NUMBER}": self._read_register,
            f"P{_NUMBER}=(.*)": self._write_register,
            f"m{_NUMBER},{_NUMBER}": self._read_memory,
            f"M{_NUMBER},{_NUMBER}:(.*)": self._write_memory,
            f"([Zz])([0-4]),{_NUMBER},{_NUMBER}": self._change_point,
            "QStartNoAckMode": self._stop_acknowledging,
            f"qXfer:features:read:target.xml:{_NUMBER},{_NUMBER}": self._description,
            f"qXfer:exec-file:read:[^:]*:{_NUMBER},{_NUMBER}": self._image_path,
            "vFile:([^-]*)": self._file.answer,
            "qRcmd,(.*)": self._monitor,
        }

    def serve(self, stop_reply: bytes) -> Action:
        """Answer until gdb lets the guest go."""
        self._stop_reply = stop_reply
        while True:
            packet = self._connection.receive().decode("latin-1")
            for pattern, action in _ACTIONS.items():
                if re.fullmatch(pattern, packet):
                    if packet.startswith(("D", "vKill")):
                        self._connection.send(_OK)
                    return action
            self._connection.send(self._answer(packet))

    def _answer(self, packet: str) -> bytes:
        for pattern, handle in self._handlers.items():
            if match := re.fullmatch(pattern, packet):
                try:
                    return handle(*match.groups())
                except (Refused, ValueError):
                    return _ERROR
        fixed = (reply for form, reply in _FIXED_REPLIES.items() if re.fullmatch(form, packet))
        return next(fixed, b"")

    def _stop_acknowledging(self) -> bytes:
        self._connection.acknowledges = False
        return _OK

    def _description(self, offset: str, size: str) -> bytes:
        return _part(self._state.description(), offset, size)

    def _image_path(self, offset: str, size: str) -> bytes:
        return _part(self._file.path, offset, size)

    def _read_register(self, number: str) -> bytes:
        values, index = self._state.registers(), int(number, 16)
        return _words(values[index]) if index < len(values) else b"xxxxxxxx"

    def _write_register(self, number: str, value: str) -> bytes:
        if len(data := bytes.fromhex(value)) != 4:
            raise Refused
        self._state.set_register(int(number, 16), int.from_bytes(data, "little"))
        return _OK

    def _read_memory(self, address: str, size: str) -> bytes:
        return self._state.read(int(address, 16), min(int(size, 16), DATA_SIZE)).hex().encode()

    def _write_memory(self, address: str, size: str, content: str) -> bytes:
        if len(data := bytes.fromhex(content)) != int(size, 16):
            raise Refused
        self._state.write(int(address, 16), data)
        return _OK

    def _change_point(self, letter: str, *numbers: str) -> bytes:
        change = self._points.add if letter == "Z" else self._points.remove
        change(Point(*(int(number, 16) for number in numbers)))
        return _OK

    def _monitor(self, command: str) -> bytes:
        process = self._process
        if bytes.fromhex(command).strip() != b"where":
            self._connection.print("monitor where: the step, and brklab's backtrace")
            return _OK
        lines = [f"in step {process.step}" if process.step else "in no step"]
        for index, site in enumerate(process.stacks.at_any_instruction()):
            place = f" at {site.file}:{site.line}" if site.line else ""
            lines.append(f"#{index:<2} {site.pc:#x} in {site.function or '??'}{place}")
        self._connection.print(*lines)
        return _OK
