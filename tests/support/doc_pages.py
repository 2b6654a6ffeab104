"""A Markdown page's examples, run as a reader would type them.

Every command of every `sh` block runs in order in one shell. It must exit 0, or as a closing
comment such as `# exits 1` says. Any other block whose first line is a comment that holds a file's
name, as in `/* heap.c */` or `# test_heap.py: what it is`, is saved under that name.
"""

import os
import re
import shlex
import signal
import subprocess
import tempfile
import textwrap
from contextlib import suppress

_BLOCK = re.compile(r"^( *)```(\w*).*\n((?:.*\n)*?)\1```$", re.MULTILINE)
_FILE_NAME = re.compile(r"(?:#|//|/\*) (\w[\w/-]*\.\w+)(?::| \*/$|$)")
_STATUS = re.compile(r"# exits (\d+)\s*$", re.MULTILINE)
_SHOWN_ONLY = ("text", "console")


def _is_whole(command):
    """bash warns of a here-document that has not ended, and fails on any other open construct."""
    parsed = subprocess.run(["bash", "-n"], input=command, capture_output=True, text=True)
    return not command.endswith("\\\n") and not parsed.stderr


def _commands(block):
    command = ""
    for line in block.splitlines(keepends=True):
        if command or line.strip()[:1] not in ("", "#"):
            command += line
            if _is_whole(command):
                yield command
                command = ""
    assert not command, f"this command never ends:\n{command}"


def commands_of(page):
    commands = []
    for _, language, block in _BLOCK.findall(page):
        block = textwrap.dedent(block)
        named = _FILE_NAME.match(block.partition("\n")[0])
        if language == "sh":
            commands += _commands(block)
        elif named and language not in _SHOWN_ONLY:
            folder = f'mkdir -p "$(dirname {named[1]})"'
            commands.append(f"{folder}; cat > {named[1]} <<'END_OF_BLOCK'\n{block}END_OF_BLOCK\n")
    return commands


def _checked(command):
    expected = found[1] if (found := _STATUS.search(command)) else "0"
    title = shlex.quote(f"$ {command.splitlines()[0]}")
    complaint = f'echo "exit status $status, not {expected}"; exit 1'
    return f"echo {title}\n{command}status=$?; [ $status = {expected} ] || {{ {complaint}; }}\n"


def run_commands(commands, folder, variables):
    """Whatever the commands leave running in the background is ended with them."""
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        shell = subprocess.Popen(
            ["bash", "-c", "".join(map(_checked, commands))],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            shell.wait(timeout=1200)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        output.seek(0)
        assert shell.returncode == 0, output.read()[-4000:]
