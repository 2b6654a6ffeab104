import contextlib
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from brklab import BrklabError
from brklab._allocator.adapter import parse_adapter
from brklab._allocator.resolve import find_allocator
from brklab._loader.images import load_images
from brklab._loader.spec import GuestSpec
from support.paths import BUNDLED
from support.replays import checks, replay
from support.toolchains import arm_elf, tool

CUSTOM = (BUNDLED / "shapes/shape-custom.toml").read_text()
CUSTOM = CUSTOM.replace("shape-custom.c", str(BUNDLED / "shapes/shape-custom.c"))
SCRIPT = "a = alloc(100); free(a); b = alloc(50)"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "key `version`: this brklab reads adapters of version 1"),
        ("alignment", "alignmnet", r"unknown key `alignmnet` \(did you mean alignment\?\)"),
        ("alignment = 8", "alignment = 12", "key `alignment`: 12 is not a power of two"),
        ("alignment = 8", 'alignment = "8"', "key `alignment`: expected `int`, got `str`"),
        ("alignment = 8", 'contract = "pool"', "key `contract`: it is arena, heap or sbrk"),
        ("alignment = 8", 'preset = "jemalloc"', "key `preset`: 'jemalloc' is not one of"),
        ("alignment = 8", 'preset = "tlsf"\nbinary = "a"', "key `sources`: give either"),
        ("alignment = 8", 'include = "nowhere"', "key `include`: there is no folder"),
        ("alignment = 8", 'cursor = "top"', "key `cursor`: there is no variable top"),
        ("alignment = 8", "pool_limit = 16", "key `pool_limit`: a pool has at least 4096"),
        ("alignment = 8", 'lock = "take"', "key `unlock`: a lock needs both"),
        ("alignment = 8", 'lock = "take(x)"\nunlock = "give"', "key `lock`: .* is not a function"),
        ("alignment = 8", 'lock_kind = "spin"', "key `lock_kind`: it is recursive, mutex"),
        ("alignment = 8", "alignment = ", r"is not valid TOML: .*line 4"),
        ("shape-custom.c", "lost.c", "key `sources`: there is no file .*lost.c"),
        ("[functions]", "", r"unknown key `alloc`; it belongs under \[functions\]"),
        ("usable_size =", "cursor =", r"`functions.cursor`; it belongs above \[functions\]"),
        ("alloc =", "malloc =", r"`functions.malloc` \(did you mean alloc\?\)"),
        ("alloc =", "# alloc =", "key `functions.alloc`: not set"),
        ("region_get(", "region_gte(", r"`functions.alloc`: .*did you mean region_get\?"),
        ("(size, 0, context)", "", "key `functions.alloc`: 'region_get' is not a call"),
        ("(size, 0, context)", "(size, 0)", "`functions.alloc`: region_get takes 3 arguments"),
        ("(size, 0, context)", "(size, 0, ctx)", "`functions.alloc`: unknown argument 'ctx'"),
        ("(pointer, context)", "(size, context)", "`functions.free`: the call must take `pointer`"),
        ("(context) ==", "(pointer) ==", "`functions.self_check`: this call has no `pointer`"),
        ("context = region", "region", "key `init`: region_get takes a context"),
        ('"board_unlock"', '"board_unlock", "bored"', "key `stubs`: there is no function bored"),
        ('"board_unlock"', '"board unlock"', "key `stubs`: 'board unlock' is not a stub"),
    ],
)
def test_a_wrong_adapter_names_the_key(write, allocator_of, old, new, message):
    assert old in CUSTOM
    with pytest.raises(BrklabError, match=message):
        allocator_of(write("wrong.toml", CUSTOM.replace(old, new)))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_adapter_saved_on_windows_reads_the_same(write, allocator_of, encoding):
    saved = write("SAVED.TOML", CUSTOM.replace("\n", "\r\n").encode(encoding))
    assert allocator_of(saved) == allocator_of(write("clean.toml", CUSTOM))


def test_a_stub_returns_its_value(write):
    assert replay(write("locks.toml", CUSTOM), SCRIPT).succeeded == 2
    timing_out = write("fails.toml", CUSTOM.replace("board_lock = 1", "board_lock"))
    assert replay(timing_out, SCRIPT).succeeded == 0


def test_a_stub_replaces_a_function_that_the_sources_define(write):
    board = write("board.c", "int board_lock(void) { for (;;); }\n")
    assert replay(write("a.toml", CUSTOM), SCRIPT, sources=[board]).succeeded == 2


def test_the_self_check_is_held_to_its_pass_value(write):
    assert checks(replay(write("a.toml", CUSTOM.replace("== 0", "== 7")), SCRIPT)) == ["abort"]


def test_paths_flags_and_a_named_array_and_context(write, target):
    write("board support/inc/size.h", "#define BYTES (KIB * 1024)\n")
    write("board support/first.h", "typedef unsigned word;\n")
    write(
        "src/bump.c",
        "#include <size.h>\n"
        "struct bump { char *next, *end; } heap;\n"
        "static _Alignas(8) char ram[BYTES];\n"
        "void start(struct bump *b, int slack) { b->next = ram, b->end = ram + BYTES + slack; }\n"
        "void *take(word n, struct bump *b)\n"
        "{ return n > (word)(b->end - b->next) ? 0 : (b->next += n) - n; }\n",
    )
    text = (
        'sources = "../src/bump.c"\ninclude = "../board support/inc"\ndefine = "KIB=1"\n'
        "preinclude = '..\\board support\\first.h'\narray = 'ram'\ninit = 'start(&heap, %d)'\n"
        '[functions]\nalloc = "take(size, &heap)"\n'
    )
    script = "a = alloc(1024); b = alloc(8)"
    sound = replay(write("test/a.toml", text % 0), script, target)
    assert (sound.succeeded, checks(sound)) == (1, [])
    assert checks(replay(write("test/a.toml", text % 8), script, target)) == ["out-of-bounds"]


def test_an_adapter_changes_a_preset(write, allocator_of):
    source = BUNDLED / "shapes/shape-tlsf.c"
    path = write("a.toml", f'sources = "{source}"\nalignment = 8\nfunctions.realloc = false\n')
    allocator = allocator_of(path)
    assert (allocator.preset, allocator.alignment) == ("tlsf", 8)
    assert "realloc" not in allocator.functions
    assert checks(replay(path, "a = alloc(8); b = alloc(8)")) == ["alignment"]


@pytest.fixture
def stripped(tmp_path):
    """The unstripped file; its stripped twin is stripped.elf in the scratch folder."""
    elf = arm_elf("newlib-nano", "cortex-m3", board=True)
    subprocess.run([tool("arm-none-eabi-strip"), elf, "-o", tmp_path / "stripped.elf"], check=True)
    return elf


def test_a_stripped_binary_takes_its_twins_symbols(write, stripped):
    adapter = write("a.toml", f'binary = "stripped.elf"\nsymbols = "{stripped}"\n')
    expected = replay(stripped, SCRIPT, "cortex-m").results
    assert replay(adapter, SCRIPT, "cortex-m").results == expected
    other = arm_elf("newlib", "cortex-m3")
    with pytest.raises(BrklabError, match=r"key `symbols`: .* is not the same build"):
        replay(write("a.toml", f'binary = "stripped.elf"\nsymbols = "{other}"'), SCRIPT, "cortex-m")


def test_a_stripped_binary_takes_addresses(write, stripped):
    [image] = load_images(GuestSpec(str(stripped)))
    alloc, free, sbrk = (image.function(name).address & ~1 for name in ("malloc", "free", "_sbrk"))
    text = (
        f'binary = "stripped.elf"\n[functions]\nalloc = "{alloc:#x}(size)"\n'
        f'free = "{free:#x}(pointer)"\nsbrk = "{sbrk:#x}(size)"\n'
    )
    run = replay(write("a.toml", text), SCRIPT, "cortex-m")
    assert (run.succeeded, checks(run)) == (2, [])
    with pytest.raises(BrklabError, match=r"`functions\.alloc`: .*the file is stripped"):
        replay(write("a.toml", text.replace(hex(alloc), "malloc")), SCRIPT, "cortex-m")


@pytest.fixture(scope="module")
def custom_image():
    return load_images(GuestSpec("shape-custom", ("386",)))[0]


@settings(max_examples=300)
@given(
    start=st.integers(0, len(CUSTOM)),
    length=st.integers(0, 12),
    filler=st.text("\"'[](){},=&|.-0x9 \n\\\0é²size", max_size=4),
)
def test_a_damaged_adapter_gives_a_result_or_a_message(custom_image, start, length, filler):
    text = CUSTOM[:start] + filler + CUSTOM[start + length :]
    with contextlib.suppress(BrklabError):
        assert find_allocator(custom_image, parse_adapter(text, "a.toml")).contract != "none"
