"""Noticing when a replay reaches the instruction that an earlier replay's finding is blamed on."""

from collections.abc import Callable

from brklab._checks.findings import Evidence
from brklab._debugger.points import on_touch
from brklab._image.disassembly import decoder_for
from brklab._process.process import Process

_LONGEST_INSTRUCTION = 15


def on_blamed_access(process: Process, evidence: Evidence, handle: Callable[[], None]) -> list[int]:
    """Just before the blamed code touches the finding's address, even by way of memset."""

    def touched(_address: int) -> None:
        if process.step == evidence.blamed_step and process.stacks.of_access() == evidence.stack:
            handle()

    machine, at = process.machine, evidence.address or 0
    return [on_touch(machine, kind, at, at + 1, touched) for kind in ("read", "write")]


def on_blamed_instruction(
    process: Process, evidence: Evidence, handle: Callable[[], None]
) -> list[int]:
    """Each time that it is about to run, in the blamed call and with the blamed callers.

    A caller's site is the last byte of its call, so the instruction may start before the site.
    """
    machine, image, site = process.machine, process.image, evidence.stack[0].pc
    callers = {each.pc for each in evidence.stack} - {site}

    def holds_site(pc: int) -> bool:
        decoder = decoder_for(image, thumb=machine.in_thumb)
        decoded = decoder.disasm_lite(image.read(pc, _LONGEST_INSTRUCTION), pc, 1)
        return pc == site or any(site < pc + size for _, size, _, _ in decoded)

    known: dict[int, bool] = {}

    def reached(pc: int) -> None:
        if process.step != evidence.blamed_step:
            return
        if pc not in known:
            known[pc] = holds_site(pc)
        if known[pc] and callers <= {each.pc for each in process.stacks.at_any_instruction()}:
            handle()

    return [machine.on_instructions(reached, max(site - _LONGEST_INSTRUCTION + 1, 0), site + 1)]
