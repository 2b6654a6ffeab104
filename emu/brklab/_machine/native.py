"""Hooks in C, for paths on which Python is too slow. `hooks.c` has the same structures."""

import ctypes
import mmap
import struct
from collections.abc import Callable, Sequence
from ctypes import c_uint32, c_uint64, c_void_p
from functools import partial
from typing import Literal, NamedTuple

from brklab._image.model import FrameRule
from brklab._machine.cpu import Machine
from brklab._machine.host_code import fields
from brklab._machine.library import REGISTERS, Handle, address_of, hook_library
from brklab._words import PAGE, WORD_MAX

_DEPTH, _RULES, _MUTED = 64, 1 << 14, 256
WORDS = 32
CONSTANTS = 0, 1, PAGE
"""They are part of each call's record, to stand in for arguments that a function lacks."""
FIRST_CONSTANT, FIRST_WORD = 3, 6


class Device(NamedTuple):
    """Addresses that ignore writes, and read as `value`."""

    start: int
    size: int
    value: int = 0


class _Rule(ctypes.Structure):
    _fields_ = [
        *fields(c_uint32, "pc is_filled has_frame base offset return_register saved_mask"),
        ("saved", c_uint32 * REGISTERS),
    ]


class _Seen(ctypes.Structure):
    _fields_ = [
        ("key", c_uint64),
        *fields(c_uint32, "returns_to sp"),
        ("constants", c_uint32 * len(CONSTANTS)),
        ("words", c_uint32 * WORDS),
        *fields(c_uint32, "result depth"),
        ("frames", c_uint32 * _DEPTH),
        *fields(c_uint32, "address size is_write pc"),
    ]


class _State(ctypes.Structure):
    _fields_ = [
        *fields(c_void_p, "cpu fill_rule on_bad_access shadow"),
        *fields(c_uint32, "rules_filled in_allocator in_routine routine_sp"),
        ("muted", c_uint32 * _MUTED),
        ("seen", _Seen),
        ("rules", _Rule * _RULES),
    ]


class _Hook(ctypes.Structure):
    _fields_ = [*fields(c_void_p, "state handle"), ("words", c_uint32)]


_FILL_RULE = ctypes.CFUNCTYPE(None, c_uint32, ctypes.POINTER(_Rule))


def call_format(words: int) -> struct.Struct:
    """Unpacks `NativeHooks.record` at a call: the stack's key, the return address, the caller's
    sp, the `CONSTANTS`, and so many words of arguments.
    """
    return struct.Struct(f"=Q5I{words}I")


RETURN_FORMAT = struct.Struct(f"={_Seen.sp.offset}xI{_Seen.result.offset - _Seen.sp.offset - 4}xI")
"""Unpacks it at a return address: sp and the result."""


class AttachedDevices:
    """Where they overlap, the smallest answers. The rest of their pages reads as 0."""

    def __init__(self, machine: Machine, devices: Sequence[Device]) -> None:
        ordered = [*sorted(devices, key=lambda device: device.size), Device(0, 1 << 32)]
        words = [word for at, size, value in ordered for word in (at, at + size - 1, value)]
        self._table = (c_uint32 * (3 + len(words)))(0, 0, 0, *words)
        spans = [(device.start, device.start + device.size) for device in devices]
        machine.map_devices(
            spans, hook_library().read_device, hook_library().write_device, self._table
        )

    def reads(self) -> tuple[int, int]:
        """How many there have been, and the address of the last."""
        number, last = struct.unpack_from("=QI", self._table)
        return number, last


class NativeHooks:
    """The C hooks of one machine. Each leaves what it saw in `record`, and then calls its `handle`.

    `frame_rule` tells the unwinder how to leave the frame at an address. A call's `handle` may
    change its `arguments`. No access is checked while the `state` is `in_allocator` or
    `in_routine`, which is that routine's return address. `unwind_from` takes a pc and gives a key
    for the `frames` above it, or 0 if no rule tells how to leave its frame.
    """

    def __init__(self, machine: Machine, frame_rule: Callable[[int], FrameRule | None]) -> None:
        self._machine, self._frame_rule = machine, frame_rule
        self._kept: list[object] = []
        # Most of it is the table of rules, of which few pages are ever touched.
        space = mmap.mmap(-1, ctypes.sizeof(_State), flags=mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS)
        self.state = state = _State.from_buffer(space)
        self.seen: _Seen = state.seen
        self.record = memoryview(self.seen).cast("B")
        self.arguments = self.record[_Seen.words.offset : _Seen.result.offset].cast("I")
        self.seen.constants[:] = CONSTANTS
        state.cpu = ctypes.addressof(machine.native)
        state.fill_rule = self._keep(_FILL_RULE(self._fill_rule))
        self.unwind_from: Callable[[int], int]
        self.unwind_from = partial(hook_library().unwind_from, ctypes.byref(state))

    def _keep(self, value: object) -> int | None:
        """Its address, which is good for as long as the hooks are."""
        self._kept.append(value)
        return address_of(value)

    def _fill_rule(self, pc: int, pointer: "ctypes._Pointer[_Rule]") -> None:
        if found := self._frame_rule(pc):
            rule = pointer.contents
            rule.base, rule.offset, rule.saved_mask = found.base, found.offset & WORD_MAX, 0
            rule.has_frame, rule.return_register = 1, found.return_register
            for number, offset in found.saved:
                rule.saved[number] = offset & WORD_MAX
                rule.saved_mask |= 1 << number

    def _callback(self, handle: Callable[[], None]) -> int | None:
        return self._keep(Handle(self._machine.guarded(handle)))

    def on_block(
        self,
        kind: Literal["call", "return", "routine", "routine_return"],
        address: int,
        handle: Callable[[], None] = lambda: None,
        words: int = 0,
    ) -> None:
        """At a function's entry, or a return address. Only a "call" is unwound, and a "routine"
        is ignored while accesses are. Its return needs no `handle`.
        """
        hook = _Hook(ctypes.addressof(self.state), self._callback(handle), words)
        self._kept.append(hook)
        at = self._machine.target.instruction(address)
        self._machine.on_native("block", at, at + 1, getattr(hook_library(), f"on_{kind}"), hook)

    def frames(self) -> list[int]:
        """The return addresses of the last call, innermost first. The last may be no code."""
        frames: list[int] = self.seen.frames[: self.seen.depth]
        return frames

    def use_shadow(self, shadow: int, handle: Callable[[], None]) -> None:
        """`handle` hears of watched accesses to bytes that are 0 in the 4 GiB at `shadow`."""
        self.state.shadow, self.state.on_bad_access = shadow, self._callback(handle)
        # Only code that was translated under some memory hook heeds those that come later.
        self.watch(self._machine.home, self._machine.home + 1)

    def watch(self, start: int, end: int) -> None:
        self._machine.on_native("access", start, end, hook_library().on_access, self.state)

    def mute(self, pc: int) -> None:
        """Hear no more of this instruction's accesses."""
        self.state.muted[pc % _MUTED] = pc
