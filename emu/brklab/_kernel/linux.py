"""As much of Linux as a static program with one thread needs: memory, standard I/O and exit.

Every other call fails with ENOSYS, which C libraries are written to survive.
"""

import struct
from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from functools import partial

from brklab._errors import BrklabError
from brklab._image.model import Image
from brklab._image.target import LinuxAbi
from brklab._kernel.host import TRANSFER_LIMIT, Host, fetch, store
from brklab._kernel.mappings import REGION_LIMIT, Mappings
from brklab._machine.cpu import Machine
from brklab._machine.descriptors import THREAD_SLOT, describe_thread, load_flat_segments
from brklab._machine.memory import EXECUTE, READ, WRITE
from brklab._words import PAGE, page_up

EBADF, EAGAIN, ENOMEM, EFAULT, EEXIST, EINVAL, ENOSYS = -9, -11, -12, -14, -17, -22, -38
MAP_FIXED, MAP_ANONYMOUS, MAP_FIXED_NOREPLACE = 0x10, 0x20, 0x100000
MREMAP_MAYMOVE, MADV_DONTNEED = 1, 4
_PID, _VECTOR_LIMIT, _ARGUMENT_LIMIT = 1, 1024, 128 << 10
_NOT_RANDOM = b"brklab, each run"
_FUTEX_COMMAND, _FUTEX_WAITS = 0x7F, (0, 9)


class _Aux(IntEnum):
    NULL, PHDR, PHENT, PHNUM, PAGESZ, ENTRY, HWCAP, SECURE, RANDOM = 0, 3, 4, 5, 6, 9, 16, 23, 25


def rights_of(protection: int) -> int:
    """PROT_ bits have the values of `Memory`'s. What may be written may be read."""
    return protection & (READ | WRITE | EXECUTE) | (READ if protection & WRITE else 0)


def helper_code(image: Image) -> dict[int, bytes]:
    """The kernel's own code, by address."""
    return _helpers(image.target.linux) if image.target.linux and image.system == "linux" else {}


def _helpers(abi: LinuxAbi) -> dict[int, bytes]:
    return {int(address, 16): bytes.fromhex(code) for address, code in abi.helpers.items()}


def helper_spans(image: Image) -> list[tuple[int, int]]:
    """The memory to reserve for that code."""
    return [(address, address + 1) for address in helper_code(image)]


class Linux:
    """`brk` serves that call. `refused` is told the size of a mapping that found no room."""

    def __init__(
        self,
        machine: Machine,
        host: Host,
        mappings: Mappings,
        brk: Callable[[int], int],
        refused: Callable[[int], None],
    ) -> None:
        assert machine.target.linux
        self._abi = machine.target.linux
        self._machine, self._memory, self._host = machine, machine.memory, host
        self._mappings, self._refused = mappings, refused
        self.thread_pointer = 0
        for address, code in _helpers(self._abi).items():
            self._memory.protect(address, address + 1, READ | EXECUTE)
            self._memory.write(address, code)
        handlers: dict[str, Callable[..., int | None]] = {
            "brk": lambda address, *_: brk(address),
            "mmap2": self._mmap,
            "munmap": self._munmap,
            "mremap": self._mremap,
            "mprotect": self._mprotect,
            "madvise": self._madvise,
            "read": self._read,
            "write": self._write,
            "writev": self._writev,
            "set_thread_area": self._set_thread_area,
            "set_tls": lambda pointer, *_: self.set_thread_pointer(pointer),
            "uname": self._uname,
            "getrandom": self._getrandom,
            "clock_gettime64": lambda _clock, address, *_: self._put(address, bytes(16)),
            "tgkill": partial(self._signal, 2),
        }
        handlers |= dict.fromkeys(("futex", "futex_time64"), self._futex)
        handlers |= dict.fromkeys(("kill", "tkill"), partial(self._signal, 1))
        handlers |= dict.fromkeys(("exit", "exit_group"), lambda status, *_: host.exit(status))
        handlers |= dict.fromkeys(("getpid", "gettid", "set_tid_address"), lambda *_: _PID)
        handlers |= dict.fromkeys(("rt_sigaction", "rt_sigprocmask"), lambda *_: 0)
        self._handlers = {number: handlers[name] for name, number in self._abi.calls.items()}

    def start(
        self, image: Image, top: int, arguments: Sequence[str], environment: Mapping[str, str]
    ) -> None:
        """Set the stack and registers as exec leaves them."""
        variables = [f"{name}={value}" for name, value in environment.items()]
        texts = [text.encode(errors="surrogateescape") + b"\0" for text in (*arguments, *variables)]
        if sum(map(len, texts)) > _ARGUMENT_LIMIT:
            raise BrklabError(f"the arguments pass the limit of {_ARGUMENT_LIMIT >> 10} KiB")
        # The program headers go on the stack too, since no segment need hold them.
        offset, size, count = struct.unpack_from("<I10xHH", image.content, 28)
        headers = image.content[offset : offset + min(size * count, PAGE)]
        addresses = []
        for data in (*texts, headers, _NOT_RANDOM):
            top = (top - len(data)) & -4
            self._memory.write(top, data)
            addresses.append(top)
        words = [
            len(arguments),
            *addresses[: len(arguments)],
            0,
            *addresses[len(arguments) : -2],
            0,
        ]
        words += [_Aux.PHDR, addresses[-2], _Aux.PHENT, size, _Aux.PHNUM, count]
        words += [_Aux.PAGESZ, PAGE, _Aux.ENTRY, image.entry, _Aux.HWCAP, self._abi.capabilities]
        words += [_Aux.SECURE, 0, _Aux.RANDOM, addresses[-1], _Aux.NULL, 0]
        top = (top - 4 * len(words)) & -16
        self._memory.write(top, struct.pack(f"<{len(words)}I", *words))
        machine = self._machine
        machine.set_register(machine.target.registers.sp, top)
        load_flat_segments(machine)

    def serve(self) -> None:
        number, *arguments = map(self._machine.register, self._abi.registers)
        handle = self._handlers.get(number)
        self._machine.set_result((handle(*arguments) or 0) if handle else ENOSYS)

    def set_thread_pointer(self, pointer: int) -> None:
        self.thread_pointer = pointer
        if self._abi.thread_word:
            self._memory.set_word(self._abi.thread_word, pointer)
        if self._abi.thread_register:
            self._machine.set_register(self._abi.thread_register, pointer)

    def _futex(self, _address: int, operation: int, *_: int) -> int:
        """Nobody sleeps: a wake finds no one, and a wait ends in looking again."""
        if operation & _FUTEX_COMMAND not in _FUTEX_WAITS:
            return 0
        self._host.wait()
        return EAGAIN

    def _set_thread_area(self, request: int, *_: int) -> int:
        self.thread_pointer = self._machine.peek(request + 4) or 0
        describe_thread(self._machine, self.thread_pointer)
        return self._put(request, struct.pack("<I", THREAD_SLOT))

    def _put(self, address: int, data: bytes) -> int:
        return 0 if store(self._memory, address, data) else EFAULT

    def _uname(self, address: int, *_: int) -> int:
        fields = "Linux", "brklab", "6.1.0", "brklab", self._abi.machine, ""
        return self._put(address, b"".join(field.encode().ljust(65, b"\0") for field in fields))

    def _getrandom(self, address: int, size: int, *_: int) -> int:
        data = (_NOT_RANDOM * 16)[:size]
        return self._put(address, data) or len(data)

    def _signal(self, index: int, *arguments: int) -> None:
        if signal := arguments[index]:
            self._host.abort(f"the program sent itself signal {signal}")

    def _read(self, descriptor: int, address: int, size: int, *_: int) -> int:
        if descriptor != 0:
            return EBADF
        data = self._host.read(min(size, TRANSFER_LIMIT))
        return self._put(address, data) or len(data)

    def _write(self, descriptor: int, address: int, size: int, *_: int) -> int:
        if descriptor not in (1, 2):
            return EBADF
        if (data := fetch(self._memory, address, size)) is None:
            return EFAULT
        self._host.write(descriptor, data)
        return len(data)

    def _writev(self, descriptor: int, vector: int, count: int, *_: int) -> int:
        if count > _VECTOR_LIMIT or (pairs := fetch(self._memory, vector, 8 * count)) is None:
            return EINVAL
        total = 0
        for address, size in struct.iter_unpack("<II", pairs):
            written = self._write(descriptor, address, size)
            if written < size:
                return total + max(written, 0) or written
            total += written
        return total

    def _mmap(self, address: int, size: int, protection: int, flags: int, *_: int) -> int:
        mappings, size = self._mappings, page_up(size)
        if not flags & MAP_ANONYMOUS:
            return EBADF
        if not flags & (MAP_FIXED | MAP_FIXED_NOREPLACE):
            return self._place(size, rights_of(protection)) if size else EINVAL
        if address % PAGE or not size:
            return EINVAL
        if not mappings.start <= address <= mappings.end - size:
            # musl lays a guard page over the start of the break, and needs only to hear yes.
            return ENOMEM if protection else address
        if not flags & MAP_FIXED and mappings.within(address, address + size):
            return EEXIST
        if len(mappings.regions) >= REGION_LIMIT:
            return ENOMEM
        mappings.map(address, address + size, rights_of(protection))
        return address

    def _place(self, size: int, rights: int) -> int:
        if (address := self._mappings.find(size)) is None:
            self._refused(size)
            return ENOMEM
        self._mappings.map(address, address + size, rights)
        return address

    def _munmap(self, address: int, size: int, *_: int) -> int:
        if address % PAGE or not size or address + size > 1 << 32:
            return EINVAL
        if len(self._mappings.regions) > 2 * REGION_LIMIT:
            return ENOMEM
        self._mappings.unmap(address, page_up(address + size))
        return 0

    def _mremap(self, address: int, old_size: int, size: int, flags: int, *_: int) -> int:
        mappings, old_end, end = (
            self._mappings,
            page_up(address + old_size),
            page_up(address + size),
        )
        if address % PAGE or not old_size or not size or flags & ~MREMAP_MAYMOVE:
            return EINVAL
        if not mappings.covers(address, old_end):
            return EFAULT
        rights = mappings.within(address, old_end)[0].rights
        if end <= old_end:
            mappings.unmap(end, old_end)
        elif mappings.is_free(old_end, end):
            mappings.map(old_end, end, rights)
        elif not flags & MREMAP_MAYMOVE:
            return ENOMEM
        else:
            if (moved := self._place(end - address, rights)) > 0:
                mappings.move(address, old_end, moved)
            return moved
        return address

    def _mprotect(self, address: int, size: int, protection: int, *_: int) -> int:
        """The image's own pages keep the rights that they were loaded with."""
        if address % PAGE:
            return EINVAL
        if len(self._mappings.regions) >= REGION_LIMIT:
            return ENOMEM
        for start, end, _rights_before in self._mappings.within(address, page_up(address + size)):
            self._mappings.protect(start, end, rights_of(protection))
        return 0

    def _madvise(self, address: int, size: int, advice: int, *_: int) -> int:
        if address % PAGE:
            return EINVAL
        if advice == MADV_DONTNEED and size:
            end = address + page_up(size)
            mapped = self._mappings.covers(address, end)
            if not (mapped or self._memory.allows(address, end - address, WRITE)):
                return ENOMEM
            self._memory.zero(address, end)
        return 0
