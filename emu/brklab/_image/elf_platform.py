"""What an ELF file was built for: its target, its core and its system."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from elftools.elf.elffile import ELFFile
from msgspec.structs import replace

from brklab._errors import BrklabError
from brklab._image.model import Load, Symbol, System
from brklab._image.target import Target, all_targets

# The values of Tag_CPU_arch in ARM's "Addenda to the ABI", grouped as the targets' `cores` are.
_ARCHITECTURES = {
    "v4": (0, 1, 2),
    "v5": (3, 4, 5),
    "v6": (6, 7, 8, 9),
    "v7": (10,),
    "v6-M": (11, 12),
    "v7E-M": (13,),
    "v8": (14, 15, 18, 19, 20, 22),
    "v8-M Baseline": (16,),
    "v8-M": (17,),
    "v8.1-M": (21,),
}
_FPV5 = (7, 8)
_LINUX_SYMBOLS = {"__libc_start_main", "__uClibc_main"}


def _arm_architecture(elf: ELFFile) -> str:
    """Empty if the file does not say."""
    tags: dict[str, Any] = {}
    with suppress(Exception):  # pyelftools stops at a tag that it does not know
        section: Any = next(elf.iter_sections("SHT_ARM_ATTRIBUTES"))
        whole_file = next(next(section.iter_subsections()).iter_subsubsections())
        for attribute in whole_file.iter_attributes():
            tags[attribute.tag] = attribute.value
    if (number := tags.get("TAG_CPU_ARCH")) is None:
        return ""
    name = next((name for name, all_ in _ARCHITECTURES.items() if number in all_), f"#{number}")
    if name == "v7" and tags.get("TAG_CPU_ARCH_PROFILE") == ord("M"):
        return "v7-M"
    return "v7E-M with FPv5" if name == "v7E-M" and tags.get("TAG_FP_ARCH") in _FPV5 else name


def targets_for(name: str, elf: ELFFile) -> list[Target]:
    """Those that have a core for the file's architecture, the most general first."""
    architecture = _arm_architecture(elf)
    if found := [
        target
        for target in all_targets().values()
        if target.elf_machine == elf["e_machine"]
        and (not architecture or architecture in target.cpu.cores)
    ]:
        return found
    raise BrklabError(
        f"{name} is code for ARM architecture {architecture}, which the emulator has no core for; "
        "build it for an older core, such as Cortex-M33"
    )


def choose_target(
    name: str, elf: ELFFile, symbols: Sequence[Symbol], wanted: Target | None
) -> tuple[Target, str]:
    """The target, and the model of its core: the newest, if the file names none."""
    if wanted and wanted.elf_machine != elf["e_machine"]:
        raise BrklabError(f"{name} is {elf.get_machine_arch()} code, not for {wanted.name}")
    fitting, architecture = targets_for(name, elf), _arm_architecture(elf)
    if not architecture:
        # A core without ARM mode is the likely home of a file that has only Thumb code.
        code = [elf["e_entry"], *(each.address for each in symbols if each.kind == "function")]
        thumb = all(address & 1 for address in code)
        likely = (each for each in fitting if (each.cpu.mode == "thumb") == thumb)
        target = wanted or next(likely, fitting[0])
        return target, next(reversed(target.cpu.cores.values()), "")
    if (target := wanted or fitting[0]).name not in (each.name for each in fitting):
        raise BrklabError(
            f"{name} is ARM{architecture} code, which needs --target {fitting[0].name}"
        )
    if architecture in target.cpu.strict_cores:
        target = replace(target, cpu=replace(target.cpu, strict_alignment=True))
    return target, target.cpu.cores[architecture]


def choose_system(
    elf: ELFFile, target: Target, loads: Sequence[Load], symbols: Sequence[Symbol]
) -> System:
    names = {symbol.name for symbol in symbols if symbol.kind == "function"}
    if elf.has_section(".note.plan9") or "brk_" in names:
        return "plan9"
    if target.linux is None:
        return "bare"
    if elf.has_section(".note.ABI-tag") or names & _LINUX_SYMBOLS:
        return "linux"
    system_call = re.compile(target.linux.pattern.encode(), re.DOTALL)
    makes_calls = any(load.executable and system_call.search(load.data) for load in loads)
    return "linux" if makes_calls else "bare"
