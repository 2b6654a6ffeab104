"""The harnesses that brklab's fuzzer is measured against."""

import resource
import shutil
import struct
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray
from unicorn import arm_const, x86_const
from unicorn import unicorn_const as const
from unicorn.unicorn_py3.unicorn import Uc

from brklab._fast import driver
from brklab._fast.batch import Batch, Kind
from brklab._image.build import build
from brklab._image.bundled import guest_folder
from brklab._image.sources import Sources
from brklab._search.executor import Executor
from brklab._search.generate.orders import random_orders
from brklab._search.generate.sizes import SizeChooser, size_table
from brklab._search.plan import SearchPlan
from brklab._words import Ranges

HERE = Path(__file__).parent
_STOP, _STACK, _HEAP_SIZE = 0x7000_0000, 0x7001_0000, 16 << 20


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def nano_elf(folder: Path) -> Path | None:
    """newlib-nano's malloc family for the ARM926, if Debian's cross compiler is installed."""
    gcc = shutil.which("arm-none-eabi-gcc")
    if gcc is None:
        return None
    kept = [f"-Wl,-u,{name}" for name in ("malloc", "free", "realloc", "calloc", "memalign")]
    flags = ["-mcpu=arm926ej-s", "--specs=nano.specs", "--specs=nosys.specs", *kept]
    subprocess.run(
        [gcc, *flags, "-xc", "-", "-o", folder / "nano.elf"],
        input=b"int main(void) { return 0; }",
        capture_output=True,
        check=True,
    )
    return folder / "nano.elf"


def sample_batch(plan: SearchPlan) -> Batch:
    """Orders and sizes like those that make up most of a search."""
    rng = np.random.default_rng(0)
    table = size_table(rng, arena=plan.is_arena, capacity=_HEAP_SIZE)
    shape = random_orders(rng, plan, cases=72, blocks=200, crowd=16)
    return SizeChooser(rng, shape, arena=plan.is_arena).choose(table)


class CallByCall:
    """The obvious harness: plain Unicorn, one `emu_start` for each call, and no checks at all."""

    def __init__(self, plan: SearchPlan) -> None:
        guest = plan.guest
        self._image, self._allocator = guest.image, guest.allocator
        self._x86 = guest.image.target.cpu.arch == "x86"
        if self._x86:
            self._uc = uc = Uc(const.UC_ARCH_X86, const.UC_MODE_32)
            self._result, self._sp = x86_const.UC_X86_REG_EAX, x86_const.UC_X86_REG_ESP
        else:
            self._uc = uc = Uc(const.UC_ARCH_ARM, const.UC_MODE_ARM)
            self._result, self._sp = arm_const.UC_ARM_REG_R0, arm_const.UC_ARM_REG_SP
        self._start = guest.layout.start
        spans = [(load.address, load.end) for load in guest.image.loads]
        for low, high in Ranges.of_pages(
            [*spans, (self._start, self._start + _HEAP_SIZE), (_STOP, _STACK)]
        ):
            uc.mem_map(low, high - low)
        uc.hook_add(const.UC_HOOK_INTR, self._brk)
        if self._allocator.sbrk and guest.image.system != "plan9":
            at = self._allocator.sbrk.address & ~1
            uc.hook_add(const.UC_HOOK_CODE, self._sbrk, begin=at, end=at)
        self._top = self._start
        self.reset(everything=True)

    def _brk(self, uc: Uc, *_: object) -> None:
        [address] = struct.unpack("<I", uc.mem_read(uc.reg_read(self._sp) + 4, 4))
        uc.reg_write(self._result, 0 if 0 <= address - self._start <= _HEAP_SIZE else 0xFFFFFFFF)

    def _sbrk(self, uc: Uc, *_: object) -> None:
        old, new = self._top, (self._top + uc.reg_read(self._result)) & 0xFFFFFFFF
        self._top = new if 0 <= new - self._start <= _HEAP_SIZE else old
        uc.reg_write(self._result, old if self._top == new else 0xFFFFFFFF)
        uc.reg_write(arm_const.UC_ARM_REG_PC, uc.reg_read(arm_const.UC_ARM_REG_LR))

    def reset(self, *, everything: bool = False) -> None:
        self._top = self._start
        for load in self._image.loads:
            if load.writable or everything:
                self._uc.mem_write(load.address, load.data.ljust(load.size, b"\0"))
        for function in self._allocator.init:
            self._call(function.address)

    def _call(self, address: int, *arguments: int) -> int:
        uc, sp = self._uc, _STACK - 64
        if self._x86:
            uc.mem_write(sp, struct.pack(f"<{len(arguments) + 1}I", _STOP, *arguments))
        else:
            for index, value in enumerate(arguments):
                uc.reg_write(arm_const.UC_ARM_REG_R0 + index, value)
            uc.reg_write(arm_const.UC_ARM_REG_LR, _STOP)
        uc.reg_write(self._sp, sp)
        uc.emu_start(address, _STOP)
        return int(uc.reg_read(self._result))

    def alloc(self, size: int) -> int:
        return self._call(self._allocator.functions["alloc"].address, size, _STOP + 64)

    def free(self, block: int, size: int) -> None:
        self._call(self._allocator.functions["free"].address, block, size, _STOP + 64)

    def rate(self, batch: Batch) -> float:
        """Calls a second. Every kind of allocation is made as the plain one."""
        shape, calls = batch.shape, 0
        rows = list(zip(shape.kind.tolist(), shape.ref.tolist(), batch.size.tolist(), strict=True))
        starts, blocks = set(shape.starts.tolist()), dict[int, tuple[int, int]]()
        began = time.process_time()
        for row, (kind, ref, size) in enumerate(rows):
            if row in starts:
                self.reset()
            if kind in (Kind.FREE, Kind.REALLOC) and (held := blocks.pop(ref))[0]:
                self.free(*held)
                calls += 1
            if kind <= Kind.REALLOC:
                blocks[row] = self.alloc(size if size < 1 << 30 else 1), size
                calls += 1
        return calls / (time.process_time() - began)


def qemu_rate(
    plan: SearchPlan, sources: Sources, batch: Batch, limits: Sequence[int], rounds: int = 320
) -> float | None:
    """Calls a second of the same driver and arena under qemu-user, if that is installed.

    The batch runs under each of the `limits` in turn. Calls are counted as a search counts them.
    """
    target = plan.guest.image.target
    qemu = shutil.which("qemu-i386" if target.cpu.arch == "x86" else "qemu-arm")
    if qemu is None:
        return None
    shape, base = batch.shape, 32 << 20
    tables: dict[str, NDArray[np.integer]] = {
        "orders": shape.packed,
        "sizes": batch.size,
        "starts": shape.starts,
        "limits": np.array(limits),
    }
    macros = driver.driver_macros(plan.guest, plan.counted, base, mirror=0)
    macros += [f"CASES={shape.cases}", f"DRIVER_END={base + driver.END}"]
    macros += sources.define
    seconds = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "batch.h").write_text(
            "".join(
                f"static const uint32_t {key}[] = {{{','.join(map(str, values.tolist()))}}};\n"
                for key, values in tables.items()
            )
        )
        files = HERE / "qemu_host.c", *sources.files, guest_folder() / "driver/driver.c"
        program = folder / "driver"
        for count in 1, rounds + 1:
            program.write_bytes(
                build(Sources(files, (folder,), (*macros, f"ROUNDS={count}")), target)
            )
            program.chmod(0o755)
            began = children_seconds()
            subprocess.run([qemu, program], check=True)
            seconds.append(children_seconds() - began)
    executor = Executor(plan)
    for limit in limits:
        executor.fast(batch, replace(plan.usual, limit=limit))
    return rounds * executor.result.calls / len(limits) / (seconds[1] - seconds[0])
