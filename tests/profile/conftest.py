import re
import subprocess

import msgspec
import pytest

import brklab
from brklab._profile.check import check_profile
from brklab._profile.model import HEAP_TYPES, Frame, Label, Mapping, Profile, Sample, SourceLine
from brklab._trace.events import TRACE_VERSION, Call, Header, Site
from support.go_toolchains import oldest_go


class Story:
    """The events of an imagined run. A stack is given as function names, innermost first."""

    def __init__(self, contract="heap"):
        self.events = [Header(TRACE_VERSION, "app", "386", contract, "private", 0, 0, 0, 8, False)]
        self._calls, self._next, self._pcs = 0, 0x100000, {}

    def site(self, name):
        """Functions are 256 bytes apart, and each has one call in it."""
        pc = self._pcs.setdefault(name, 0x10103 + 0x100 * len(self._pcs))
        return Site(pc, name, 3, "/src/app.c", 10 * (pc >> 8 & 0xFF))

    def stack(self, *names):
        return tuple(map(self.site, names))

    def call(self, op, names, result=0, **fields):
        self._calls += 1
        entry = Site(0x20000, "malloc" if op == "alloc" else op)
        self.events.append(Call(self._calls, op, entry, result, stack=self.stack(*names), **fields))

    def malloc(self, size, *names, op="alloc", pointer=0):
        block, self._next = self._next, self._next + size + 8
        self.call(op, names, block, size=size, pointer=pointer)
        return block

    def free(self, block, size=0):
        self.call("free", ["drop", "main"], pointer=block, size=size)

    def save(self, path):
        path.write_bytes(msgspec.json.Encoder().encode_lines(self.events))
        return path


@pytest.fixture(scope="session")
def new_story():
    return Story


@pytest.fixture
def story():
    return Story()


@pytest.fixture
def against(saved, story, tmp_path):
    """The findings for some content, against the trace of `story`."""
    return lambda content: (
        check_profile(saved(content), against=story.save(tmp_path / "t")).findings
    )


@pytest.fixture
def traced(tmp_path, capsysbinary):
    """Runs a guest, and gives the files that hold its standard output and its trace."""

    def run(guest, *arguments, **options):
        own, trace = tmp_path / "own", tmp_path / "trace.jsonl"
        result = brklab.run(guest, arguments, trace=trace, **options)
        assert result.passed, result
        own.write_bytes(capsysbinary.readouterr().out)
        return own, trace

    return run


@pytest.fixture
def saved(tmp_path):
    def save(content, name="in.heap"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def check(saved):
    return lambda content: check_profile(saved(content))


@pytest.fixture
def found(check):
    """The findings for some content, each as level[check]:line."""
    return lambda content: [
        f"{f.level}[{f.check}]" + (f":{f.line}" if f.line else "") for f in check(content).findings
    ]


@pytest.fixture(scope="session")
def heap():
    main = Frame(0x10803, (SourceLine("main", "main.c", 30),))
    keep = Frame(0x10103, (SourceLine("keep", "main.c", 8),))
    inlined = Frame(0x10203, (SourceLine("push", "list.h", 4), SourceLine("fill", "main.c", 17)))
    samples = (
        Sample((keep, main), (1, 4096, 1, 4096), (Label("bytes", 4096),)),
        Sample((inlined, main), (2**33, 2**39, 3, 192), (Label("thread", "worker"),)),
    )
    return Profile(HEAP_TYPES, samples, mappings=(Mapping(0x10000, 0x20000, "my guest"),))


@pytest.fixture(scope="session")
def pprof():
    go = oldest_go()

    def run(path, *options):
        command = [go, "tool", "pprof", "-symbolize=none", *options, path]
        done = subprocess.run(command, capture_output=True, text=True, timeout=300)
        return done.stdout if done.returncode == 0 else None

    return run


@pytest.fixture(scope="session")
def pprof_totals(pprof):
    """The signed sums of what pprof reads; None if it refuses the file."""

    def totals(path):
        if (raw := pprof(path, "-raw")) is None:
            return None
        heading, _, body = raw.partition("Samples:\n")[2].partition("\n")
        samples = body.partition("Locations")[0]
        rows = [row.split() for row in re.findall(r"(?m)^((?: +-?\d+)+):", samples)]
        names = re.findall(r"(\w+)/", heading)
        return {name: sum(int(row[i]) for row in rows) for i, name in enumerate(names)}

    return totals
