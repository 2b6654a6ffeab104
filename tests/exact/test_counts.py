"""Instruction counts, against a plain Unicorn engine that makes the same calls a step at a time."""

import struct

import pytest
import unicorn
from unicorn import arm_const, x86_const

from brklab._api.options import request_for
from brklab._image.target import all_targets
from brklab._trace.events import Call
from support.replays import only, traced

GUEST, HOME, STACK = "heap-array", 0x7000_0000, 0x7000_8000
SCRIPT = """
a = alloc(100); b = alloc(30); c = calloc(10, 30); free(a); d = realloc(b, 500); free(c)
e = memalign(64, 9); alloc(1M); free(d); free(e)
"""


class Stepper:
    def __init__(self, image):
        self.is_arm = image.target.cpu.arch == "arm"
        self.thumb = image.target.cpu.mode == "thumb"
        arch = unicorn.UC_ARCH_ARM if self.is_arm else unicorn.UC_ARCH_X86
        self.uc = unicorn.Uc(arch, unicorn.UC_MODE_ARM if self.is_arm else unicorn.UC_MODE_32)
        self.uc.mem_map(0, 1 << 20)
        self.uc.mem_map(HOME, STACK - HOME + 4096)
        for load in image.loads:
            self.uc.mem_write(load.address, load.data)
        self.uc.hook_add(unicorn.UC_HOOK_CODE, lambda _uc, pc, *_: self.seen.append(pc))

    def call(self, pc, *arguments):
        """Gives the number of steps that it takes."""
        uc, steps = self.uc, 0
        if self.is_arm:
            uc.reg_write(arm_const.UC_ARM_REG_SP, STACK)
            uc.reg_write(arm_const.UC_ARM_REG_LR, HOME | self.thumb)
            for index, value in enumerate(arguments):
                uc.reg_write(arm_const.UC_ARM_REG_R0 + index, value)
        else:
            uc.reg_write(x86_const.UC_X86_REG_ESP, STACK - 4)
            uc.mem_write(STACK - 4, struct.pack(f"<{1 + len(arguments)}I", HOME, *arguments))
        while (pc := pc & ~self.thumb) != HOME:
            self.seen = []
            uc.emu_start(pc | self.thumb, 0, count=1)
            mask, opcode = uc.mem_read(pc, 2)
            # Unicorn cannot stop inside an IT block, so one step there runs several instructions.
            steps += len(self.seen) if self.thumb and opcode == 0xBF and mask & 15 else 1
            pc = uc.reg_read(arm_const.UC_ARM_REG_PC if self.is_arm else x86_const.UC_X86_REG_EIP)
        return steps


def arguments_of(call):
    return {
        "alloc": [call.size],
        "calloc": [call.count, call.size],
        "memalign": [call.alignment, call.size],
        "realloc": [call.pointer, call.size],
        "free": [call.pointer],
    }[call.op]


@pytest.mark.parametrize("name", all_targets())
def test_counts_equal_those_of_single_stepping(name):
    _, events = traced(GUEST, SCRIPT, name, max_instructions=10**6)
    [guest] = request_for(GUEST, {"targets": [name]}).load()
    stepper, calls = Stepper(guest.image), only(events, Call)
    stepper.call(guest.image.function("set_up").address)
    stepped = [stepper.call(call.entry.pc, *arguments_of(call)) for call in calls]
    assert [call.instructions for call in calls] == stepped
    assert len(calls) == 10 and len(set(stepped)) > 5


def test_calls_are_counted_only_under_a_bound_and_alike_under_any():
    def counts(**options):
        _, events = traced("shape-tlsf", "a = alloc(9); alloc(9); free(a)", **options)
        return [call.instructions for call in only(events, Call)]

    assert counts() == [None] * 3
    assert counts(max_instructions=1) == counts(max_instructions=10**6) != [None] * 3
