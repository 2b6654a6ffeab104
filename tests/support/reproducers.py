"""Running a reproducer as its reader would: built by gcc against newlib, and run by qemu."""

import subprocess

from support.paths import BUNDLED
from support.toolchains import library_version, tool

WARNINGS = ("-Wall", "-Wextra", "-Werror", "-Wno-alloc-size-larger-than")


def status(program, *more):
    library_version("newlib")
    gcc, compiled = tool("arm-none-eabi-gcc"), program.with_suffix(".o")
    if not compiled.exists():
        subprocess.run([gcc, "-O2", *WARNINGS, "-c", program, "-o", compiled], check=True)
    link = [gcc, "-w", "-fno-builtin", "--specs=rdimon.specs", f"-idirafter{BUNDLED / 'include'}"]
    subprocess.run([*link, compiled, *more, "-o", program.with_suffix("")], check=True)
    command = [tool("qemu-arm"), program.with_suffix("")]
    return subprocess.run(command, capture_output=True, timeout=60, cwd=program.parent).returncode
