"""One emulated CPU over a `Memory`: registers, hooks and bounded runs.

Pages are checked in a TLB-fill hook. Besides making the break a plain number, that keeps data
pages from being executable, which is what lets Unicorn take its fast path for stores.
"""

import ctypes
import importlib
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache, partial
from typing import Any, Literal, cast

from msgspec import Struct
from unicorn import unicorn_const as const
from unicorn.unicorn_py3.unicorn import Uc, UcError

from brklab._image.target import Target
from brklab._machine.host_code import fields
from brklab._machine.interrupts import Interrupts
from brklab._machine.library import Handle, NativeCpu, hook_library
from brklab._machine.memory import EXECUTE, READ, READ_WRITE, WRITE, Memory
from brklab._machine.unicorn_private import (
    fill_context,
    guarded,
    hook_code,
    hook_native,
    map_native_device,
    register_access,
)
from brklab._words import PAGE, WORD_MAX, Ranges

Access = Literal["read", "write", "fetch"]
TOOL_SIZE = 2 * PAGE
# Python sees Ctrl-C only between slices.
_SLICE = 4_000_000
# Unicorn's default is 1 GiB of address space for each engine.
_CODE_CACHE = 32 << 20
_CALL_PADDING = 20
"""The most that a return address and the stack's alignment take."""
# Devices lie past all addresses that a guest can name, and the TLB leads there.
_DEVICES = 1 << 32
_HookKind = Literal["code", "block", "access"]
_NATIVE_HOOKS = {
    "code": const.UC_HOOK_CODE,
    "block": const.UC_HOOK_BLOCK,
    "access": const.UC_HOOK_MEM_READ | const.UC_HOOK_MEM_WRITE,
}
_NEEDS = {const.UC_MEM_READ: READ, const.UC_MEM_WRITE: WRITE, const.UC_MEM_FETCH: EXECUTE}
_ACCESSES: dict[int, Access] = {READ: "read", WRITE: "write", EXECUTE: "fetch"}


class Stop(Struct, frozen=True, gc=False):
    """Why a run ended.

    returned: a call came back. stopped: a hook asked. spent: the instructions ran out, or the
    guest halted. memory: a stray access to the page at `address`. invalid: a bad instruction.
    """

    reason: Literal["returned", "stopped", "spent", "memory", "invalid"]
    pc: int
    address: int = 0
    access: Access = "read"


class _StandIn(ctypes.Structure):
    _fields_ = [
        ("cpu", ctypes.c_void_p),
        ("handle", Handle),
        *fields(ctypes.c_uint32, "word value is_answered"),
    ]


@cache
def _constant(arch: str, name: str) -> int:
    value: int = getattr(importlib.import_module(f"unicorn.{arch}_const"), name.upper())
    return value


@cache
def _packer(words: int) -> Callable[..., bytes]:
    return struct.Struct(f"<{words}q").pack


def _register_number(arch: str, name: str) -> int:
    return _constant(arch, f"uc_{arch}_reg_{name}")


class Machine:
    """One CPU. Its `memory` must reserve `TOOL_SIZE` bytes at the target's tool address.

    The first tool page is code: `home`, where calls return to, and `touch_pages`. The second is
    `scratch`, for arguments that must point somewhere. While `widening`, any page can be read. Add
    hooks before the code that they concern first runs, or call `flush_code` afterwards. A debugger
    gives the context that is `around_runs`. `return_now` takes a result, and from a hook on a C
    function's first instruction returns in its place.
    """

    def __init__(self, target: Target, model: str, memory: Memory) -> None:
        self.target, self.memory = target, memory
        arch = target.cpu.arch
        self._uc = uc = Uc(
            getattr(const, f"UC_ARCH_{arch.upper()}"),
            getattr(const, f"UC_MODE_{target.cpu.mode.upper()}"),
        )
        uc.ctl_set_cpu_model(_constant(arch, f"uc_cpu_{arch}_{model}"))
        uc.ctl_set_tcg_buffer_size(_CODE_CACHE)
        # With a list of exits, and that empty, a run neither plants nor retranslates a stop.
        uc.ctl_exits_enabled(True)
        for start, end, _, host in memory.reservations:
            uc.mem_map_ptr(start, end - start, const.UC_PROT_ALL, host)
        self.register_id = cache(partial(_register_number, arch))
        self._connect_library()
        self._stray: tuple[int, Access] | None = None
        self.is_running = self._stopped = self._stops_at_access = False
        self.widening = self.expects_hooks = self.prefers_block_hooks = False
        self.around_runs: Callable[[], AbstractContextManager[None]] | None = None
        self._devices: Ranges | None = None
        self._it_state = target.registers.it_state
        self._interrupts = Interrupts(uc.emu_stop)
        self._masks = [
            (name.upper(), self.register_id(name), bits, when_open)
            for name, (bits, when_open) in target.masks.registers.items()
        ]
        self._stand_ins: list[_StandIn] = []
        uc.ctl_set_tlb_mode(const.UC_TLB_VIRTUAL)
        self._choose_fill()
        # A range that ends below its start is all addresses.
        miss, native = hook_library().on_tlb_miss, ctypes.addressof(self.native)
        hook_native(uc, const.UC_HOOK_TLB_FILL, 1, 1, miss, native)
        uc.hook_add(const.UC_HOOK_TLB_FILL, self._fill)
        self._context = uc.context_save()
        self._place_tool_pages()

    def _connect_library(self) -> None:
        """The binding's own calls for registers take several times as long as those in C."""
        access, library = register_access(self._uc), hook_library()
        self.native = native = NativeCpu(access, self.target, self.memory, self.register_id)
        self._pc, self._sp, self._result = native.pc, native.sp, native.result
        pointer = ctypes.byref(native)
        self._get: Callable[[int], int] = partial(library.get_register, pointer)
        self._set: Callable[[int, int], object] = partial(library.set_register, pointer)
        self._forget_it_state: Callable[[], object] = partial(library.forget_it_state, pointer)
        self._prepare_call = partial(library.prepare_call, pointer)
        self.return_now: Callable[[int], object] = partial(library.return_now, pointer)

    def _place_tool_pages(self) -> None:
        target, tool = self.target, self.target.memory.tool
        self.memory.protect(tool, tool + PAGE, READ | EXECUTE)
        self.memory.protect(tool + PAGE, tool + TOOL_SIZE, READ_WRITE)
        self.scratch = tool + PAGE
        halt = bytes.fromhex(target.code.halt)
        self.memory.write(tool + 16, halt)
        self.memory.write(tool + 64, bytes.fromhex(target.code.touch))
        self.memory.write(tool + 128, bytes.fromhex(target.code.clear_monitor) + halt)
        self._thumb = int(target.cpu.mode == "thumb")
        self.home = self.native.home = tool + 16 | self._thumb
        self.touch_pages = tool + 64 | self._thumb
        self._returned = Stop("returned", tool + 16 + len(halt))

    def _choose_fill(self) -> None:
        """C maps a page that allows the access, unless `_fill` has more to do."""
        is_plain = type(self)._fill is Machine._fill and self.memory.journal is None
        self.native.python_fills = bool(not is_plain or self._devices or self._stops_at_access)

    @property
    def tlb_misses(self) -> int:
        misses: int = self.native.tlb_misses
        return misses

    @tlb_misses.setter
    def tlb_misses(self, misses: int) -> None:
        self.native.tlb_misses = misses

    def use_journal(self, journal: dict[int, tuple[memoryview, bytes]] | None) -> None:
        """Give the memory its journal, or take that away."""
        self.memory.journal = journal
        self._choose_fill()
        if journal is not None:
            self.flush_tlb()  # a page is copied when the CPU first looks it up

    def _fill(self, _uc: Uc, address: int, access: int, entry: Any, _data: None) -> bool:
        if self._it_state and access != const.UC_MEM_FETCH:
            if self._stops_at_access:
                self._stopped = True
                return False
            self._forget_it_state()
        permission = self.memory.permissions[(address & WORD_MAX) >> 12]
        if self.memory.journal is not None and permission & WRITE:
            self.memory.keep(address, address + 1)
        if self._devices and self._is_device(address, access):
            entry.paddr, entry.perms = _DEVICES + address, READ_WRITE
        elif permission & _NEEDS[access]:
            entry.paddr, entry.perms = address, permission
        elif self.widening:
            entry.paddr, entry.perms = self.scratch, READ
        else:
            self._stray = address, _ACCESSES[_NEEDS[access]]
            return False
        return True

    def _is_device(self, address: int, access: int) -> bool:
        """Real memory hides a device, but what only stands in for the CPU's registers does not."""
        low, high = self.target.memory.system
        is_free = not self.memory.permissions[address // PAGE] or low <= address < high
        return is_free and access != const.UC_MEM_FETCH and address in (self._devices or ())

    def map_devices(
        self, spans: Iterable[tuple[int, int]], read: object, write: object, data: Any
    ) -> None:
        """Have two C functions answer for these pages, given the address and the ctypes `data`."""
        self._devices, self._device_data = Ranges.of_pages(spans), data
        map_native_device(self._uc, _DEVICES, 1 << 32, read, write, ctypes.addressof(data))
        self._choose_fill()

    def register(self, name: str) -> int:
        return self._get(self.register_id(name))

    def set_register(self, name: str, value: int | tuple[int, ...]) -> None:
        if isinstance(value, tuple):
            self._uc.reg_write(self.register_id(name), value)
        else:
            self._set(self.register_id(name), value & WORD_MAX)

    def prepare_call(self, words: Sequence[int], stack_top: int) -> None:
        """Set up a call by the C ABI, which returns to `home`."""
        count = len(words)
        if self.memory.journal is not None:
            self.memory.keep(stack_top - 4 * count - _CALL_PADDING, stack_top)
        self._prepare_call(_packer(count)(*words), count, stack_top)

    def peek(self, address: int) -> int | None:
        return self.memory.word(address) if self.memory.allows(address, 4, READ) else None

    @property
    def pc(self) -> int:
        return self._get(self._pc)

    @property
    def sp(self) -> int:
        return self._get(self._sp)

    @property
    def result(self) -> int:
        return self._get(self._result)

    def set_result(self, value: int) -> None:
        self.set_register(self.target.registers.result, value)

    @property
    def in_thumb(self) -> bool:
        flag = self.target.registers.thumb_flag
        return bool(self.register(flag[0]) & flag[1] if flag else self._thumb)

    @property
    def resume_address(self) -> int:
        return self.pc | self.in_thumb

    @property
    def mask(self) -> str:
        """The register that keeps interrupts out; or nothing, if they are open."""
        for name, number, bits, when_open in self._masks:
            if self._get(number) & bits != when_open:
                return name
        return ""

    def unmask(self) -> None:
        for _, number, bits, when_open in self._masks:
            if (value := self._get(number)) & bits != when_open:
                self._set(number, value & ~bits | when_open)

    def save(self) -> bytes:
        """Bytes, because Unicorn's contexts have a finaliser, and that would swallow a Ctrl-C."""
        self._uc.context_update(self._context)
        return bytes(self._context)

    def restore(self, registers: bytes) -> None:
        """This also clears x86's memory of earlier faults, which would hide the next ones.

        On Cortex-M, registers must come from this machine: they hold pointers to its host memory.
        """
        fill_context(self._context, registers)
        self._uc.context_restore(self._context)

    def clear_monitor(self) -> None:
        """Between runs: have the next store-exclusive fail, as it would after an interrupt."""
        if not (self.target.code.clear_monitor and self._it_state):
            return
        before, address = self.save(), self.resume_address
        status = self.register(name := self._it_state[0])
        self._forget_it_state()
        if self.run(self.target.memory.tool + 128 | self._thumb, 2).reason != "spent":
            self.restore(before)  # this core has no such instructions
            return
        self.set_register(self.target.registers.pc, address)
        self.set_register(name, status)

    def on_trap(self, handle: Callable[[int], None]) -> None:
        """System calls and CPU exceptions, by number. After a call, pc is already past it."""
        self._uc.hook_add(const.UC_HOOK_INTR, lambda _uc, number, _data: handle(number))

    def on_invalid(self, handle: Callable[[], bool]) -> None:
        """An instruction that the CPU lacks. To go on, `handle` moves the pc and gives True."""
        self._uc.hook_add(const.UC_HOOK_INSN_INVALID, lambda _uc, _data: handle())

    def on_code(self, address: int, handle: Callable[[], None]) -> int:
        """Just before the instruction at a code pointer."""
        return hook_code(self._uc, self.target.instruction(address), handle)

    def on_block(self, address: int, handle: Callable[[], None]) -> int:
        """Like `on_code` and cheaper, but only for a function's entry or a return address."""
        at = self.target.instruction(address)
        return self._uc.hook_add(const.UC_HOOK_BLOCK, lambda *_: handle(), begin=at, end=at)

    def on_entry(self, address: int, handle: Callable[[], None]) -> int:
        """At a function's entry. Each code hook slows every instruction of a counted run."""
        return (self.on_block if self.prefers_block_hooks else self.on_code)(address, handle)

    def stand_in(self, address: int, word: int, answer: Callable[[int], int]) -> None:
        """Return from a C function at its entry, with the `answer` to one word of its arguments."""

        def handle() -> None:
            hook.value, hook.is_answered = answer(hook.value), True

        hook = _StandIn(ctypes.addressof(self.native), Handle(self.guarded(handle)), word)
        self._stand_ins.append(hook)
        at, kind = self.target.instruction(address), "block" if self.prefers_block_hooks else "code"
        self.on_native(cast(_HookKind, kind), at, at + 1, hook_library().on_stand_in, hook)

    def on_native(self, kind: _HookKind, start: int, end: int, function: object, data: Any) -> None:
        """A C function over a range. Its caller keeps alive the ctypes `data` that it is given."""
        hook_native(self._uc, _NATIVE_HOOKS[kind], start, end, function, ctypes.addressof(data))

    def guarded(self, handle: Callable[[], None]) -> Callable[[], None]:
        """For a C hook to call."""
        return guarded(self._uc, handle)

    def on_instructions(self, handle: Callable[[int], None], start: int, end: int) -> int:
        """Just before every instruction in a range, with its address."""
        return self._uc.hook_add(
            const.UC_HOOK_CODE, lambda _uc, pc, *_: handle(pc), begin=start, end=end - 1
        )

    def on_access(
        self, kind: Access, start: int, end: int, handle: Callable[[int, int, int], None]
    ) -> int:
        """Just before a load or store, with its address, size and the value stored."""

        def hook(_uc: Uc, _access: int, address: int, size: int, value: int, _data: None) -> None:
            if self._it_state:
                self._forget_it_state()
            handle(address, size, value)

        return self._uc.hook_add(
            const.UC_HOOK_MEM_WRITE if kind == "write" else const.UC_HOOK_MEM_READ,
            hook,
            begin=start,
            end=end - 1,
        )

    def on_new_block(self, handle: Callable[[int, int], None], *, with_first: bool = True) -> None:
        """When a basic block is first reached, with its start and end.

        It costs nothing after that, until `flush_code`. `with_first` tells of some blocks twice.
        """

        def hook(_uc: Uc, block: Any, previous: Any, _data: None) -> None:
            # The very first block has no edge into it, and so is seen only as a previous one.
            for each in (previous, block) if with_first else (block,):
                handle(each.pc, each.pc + each.size)

        self._uc.hook_add(const.UC_HOOK_EDGE_GENERATED, hook)

    def remove_hooks(self, hooks: list[int]) -> None:
        """The list is emptied, so that none is removed twice."""
        while hooks:
            self._uc.hook_del(hooks.pop())

    def expect_hooks(self) -> None:
        """From now on, counted runs heed a new hook with no new translation, but are slower.

        Once there are two code hooks and a memory hook, all code looks its hooks up as it runs.
        """
        nowhere = self.target.memory.tool
        self.on_code(nowhere, lambda: None)
        self.on_access("read", nowhere, nowhere + 1, lambda *_: None)
        self.flush_code()
        self.expects_hooks = True

    def flush_code(self) -> None:
        self._uc.ctl_flush_tb()

    def forget_code(self, address: int) -> None:
        """Have one instruction translated again, so that a hook added late takes effect."""
        at = self.target.instruction(address)
        self._uc.ctl_remove_cache(at, at + 1)

    def flush_tlb(self) -> None:
        self._uc.ctl(const.UC_CTL_TLB_FLUSH, const.UC_CTL_IO_WRITE)

    @contextmanager
    def waiting_on_host(self) -> Iterator[None]:
        """In a hook that may block: let Ctrl-C raise at once, as it does between runs."""
        self._interrupts.__exit__()
        try:
            yield
        finally:
            self._interrupts.__enter__()

    def stop(self) -> None:
        """End the run, from a hook or from another thread."""
        self._stopped = True
        self._uc.emu_stop()

    def stop_before_access(self) -> None:
        """Like `stop`, from a code hook on an instruction that is about to load or store.

        Unicorn heeds no request to stop inside a Thumb-2 IT block, but a failed access stops it.
        """
        if self._it_state:
            self._stops_at_access = True
            self._choose_fill()
            self.flush_tlb()
        else:
            self.stop()

    def run(self, address: int, count: int = 0) -> Stop:
        """One stretch of at most `count` instructions. 0 is unbounded, and about 3 times faster.

        Going from bounded runs to unbounded ones, or back, needs `flush_code`.
        """
        if self.around_runs is None:
            return self._run(address, count)
        with self.around_runs():
            return self._run(address, count)

    def _run(self, address: int, count: int) -> Stop:
        if self._stops_at_access:
            self._stops_at_access = False
            self._choose_fill()
        self._stray, self._stopped, self.is_running = None, False, True
        try:
            with self._interrupts:
                self._uc.emu_start(address, 0, 0, count)
        except UcError as error:
            if self._stray:
                return Stop("memory", self.pc, *self._stray)
            if self._stops_at_access:
                return Stop("stopped", self.pc)
            misaligned = error.errno in (const.UC_ERR_READ_UNALIGNED, const.UC_ERR_WRITE_UNALIGNED)
            return Stop("memory" if misaligned else "invalid", self.pc)
        finally:
            self.is_running = False
        pc = self._get(self._pc)
        if self._stopped:
            return Stop("stopped", pc)
        return self._returned if pc == self._returned.pc else Stop("spent", pc)

    def run_within(self, address: int, budget: int) -> Stop:
        """Run for at most `budget` instructions, in slices short enough for Ctrl-C."""
        while True:
            stop = self.run(address, budget if budget < _SLICE else _SLICE)
            budget -= _SLICE
            if stop.reason != "spent" or budget <= 0:
                return stop
            address = self.resume_address
