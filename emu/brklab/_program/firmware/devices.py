"""`--mmio`: reading the option, and suggesting it."""

import re

from msgspec.structs import replace

from brklab._errors import BrklabError
from brklab._machine.native import AttachedDevices, Device
from brklab._process.process import Process
from brklab._trace.events import Fault
from brklab._trace.script import parse_size
from brklab._words import MIB, WORD_MAX

_DEVICE_RANGES = (
    range(0x40000000, 0x60000000),
    range(0xA0000000, 0xE0000000),
    range(0xE0000000, 0xF0000000),
)
"""Where ARM's memory map has peripherals, external devices and the CPU's own registers."""
_POLLING_LOOP = 100


def parse_device(text: str) -> Device:
    if not (parts := re.fullmatch(r"([^+=]+)\+([^+=]+)(?:=([^+=]+))?", text)):
        raise BrklabError(f"--mmio {text!r} is not START+SIZE or START+SIZE=VALUE")
    try:
        start, size, value = map(parse_size, parts.groups("0"))
    except BrklabError as error:
        raise BrklabError(f"--mmio {text!r}: {error}") from None
    if not 0 < size <= WORD_MAX + 1 - start:
        raise BrklabError(f"--mmio {text!r}: a device has at least 1 byte, and lies below 4 GiB")
    return Device(start, size, value)


def with_polling_advice(hang: Fault, devices: AttachedDevices, budget: int) -> Fault:
    """For a program that spent much of its budget on reading devices."""
    reads, last = devices.reads()
    if reads * _POLLING_LOOP < budget:
        return hang
    advice = f"If it waits for the device at {last:#x}, add --mmio {last:#x}+4=VALUE"
    return replace(hang, message=f"{hang.message}. {advice}")


def with_device_advice(process: Process, fault: Fault) -> Fault:
    """For a stray load or store where a board would have a device, far from the heap and stack."""
    address, image, layout = fault.address or 0, process.image, process.layout
    edges = process.segment.top, layout.stack_bottom, layout.stack_top
    devices = next((each for each in _DEVICE_RANGES if address in each), None)
    is_hosted = image.system == "linux" or image.is_go
    if is_hosted or fault.step or not (devices and fault.message.startswith(("read", "write"))):
        return fault
    if any(abs(address - edge) < MIB for edge in edges):
        return fault
    access, option = fault.message.partition(",")[0], f"{devices.start:#x}+{len(devices):#x}"
    advice = f"If that is a device, add --mmio {option}, with =VALUE for what it should read"
    return replace(fault, message=f"{access}, where there is no memory. {advice}")
