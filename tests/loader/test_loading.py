"""ELF files as toolchains make them."""

import struct
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import brklab
from brklab._allocator.resolve import find_allocator
from brklab._image.elf import read_elf
from brklab._loader.guest import guest_of
from support.replays import checks, replay
from support.toolchains import arm_elf, glibc_elf, tool

SMALL = "a = alloc(24); b = calloc(3, 100); a = realloc(a, 10); free(b); free(a)"


def image_of(path):
    return read_elf(path.name, path.read_bytes())


def edited(path, tmp_path, *options):
    copy = tmp_path / "edited.elf"
    subprocess.run([tool("arm-none-eabi-objcopy"), *options, path, copy], check=True)
    return copy


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("core", "target", "model"),
    [
        ("arm926", "armv5", "926"),
        ("arm926-thumb", "armv5", "926"),
        ("cortex-m0", "cortex-m", "CORTEX_M0"),
        ("cortex-m3", "cortex-m", "CORTEX_M3"),
        ("cortex-m4f", "cortex-m", "CORTEX_M4"),
        ("cortex-m7f", "cortex-m", "CORTEX_M7"),
        ("cortex-m33f", "cortex-m", "CORTEX_M33"),
        ("cortex-a9", "armv7", "CORTEX_A15"),
    ],
)
def test_attributes_choose_the_core(core, target, model):
    path = arm_elf("newlib", core)
    image = image_of(path)
    assert (image.target.name, image.model, image.system) == (target, model, "bare")
    run = replay(path, SMALL, target)
    assert (run.succeeded, checks(run)) == (3, [])


def test_thumb_code_without_attributes_runs_on_cortex_m(tmp_path):
    path = edited(arm_elf("picolibc", "cortex-m3"), tmp_path, "-R", ".ARM.attributes")
    assert replay(path, SMALL, "cortex-m").succeeded == 3
    assert image_of(path).target.name == "cortex-m"


@pytest.mark.parametrize(("core", "needed"), [("cortex-m3", "cortex-m"), ("cortex-a9", "armv7")])
def test_thumb_2_is_not_run_on_armv5(core, needed):
    with pytest.raises(brklab.BrklabError, match=f"needs --target {needed}"):
        replay(arm_elf("newlib", core), SMALL, "armv5")


def test_a_core_that_cannot_be_emulated_is_named():
    with pytest.raises(brklab.BrklabError, match=r"v8\.1-M"):
        image_of(arm_elf("newlib", "cortex-m33f", flags=("-mcpu=cortex-m55",)))


@pytest.mark.parametrize(("library", "board"), [("newlib-nano", True), ("picolibc", False)])
def test_a_failed_malloc_finds_its_errno(library, board):
    """nano's is behind a pointer in .data, which is stored in flash; picolibc's is thread-local."""
    path = arm_elf(library, "cortex-m3", board=board)
    run = replay(
        path, "a = alloc(0xfffffff0); refuse_brk(); b = alloc(8); c = alloc(8)", "cortex-m"
    )
    assert ([bool(result) for result in run.results], checks(run)) == ([False, False, True], [])


def test_data_is_also_where_start_up_would_copy_it_from():
    image = image_of(arm_elf("newlib", "cortex-m3", board=True))
    stored, running = (image.read(image.address_of(name), 64) for name in ("_sidata", "_sdata"))
    assert stored == running != b""


def test_without_an_end_symbol_the_heap_follows_the_data(tmp_path):
    options = [f"--strip-symbol={name}" for name in ("end", "_end", "__end__")]
    path = edited(arm_elf("newlib-nano", "arm926"), tmp_path, *options)
    [block] = replay(path, "a = alloc(100K)", "armv5").results
    assert 0 < block - image_of(path).address_of("__bss_end__") <= 16


@pytest.mark.sampled(2)
@pytest.mark.parametrize("ram", [0x5FF00000, 0x80000000, 0xC0000000])
@pytest.mark.parametrize("sbrk", ["model", "own"])
def test_ram_may_lie_over_or_above_the_usual_stack(ram, sbrk):
    path = arm_elf("newlib", "arm926", semihosting=True, flags=(f"-Wl,-Tdata={ram:#x}",))
    run = replay(path, "a = alloc(2M); free(a)", "armv5", sbrk=sbrk)
    assert checks(run) == []
    assert ram < run.results[0] < ram + 0x10000


def test_a_heap_may_take_the_ram_that_the_script_left():
    path = arm_elf("newlib", "cortex-m3", ("devices.c",), board=True, keep=("malloc", "free"))
    run = replay(path, "a = alloc(512K); b = alloc(512K); c = alloc(400K)", "cortex-m")
    assert ([bool(result) for result in run.results], checks(run)) == ([True, False, True], [])
    assert any("constructor start_uart was left out" in note for note in run.notes)


def test_a_stripped_file_is_refused(tmp_path):
    with pytest.raises(brklab.BrklabError, match="stripped"):
        replay(edited(arm_elf("newlib", "arm926"), tmp_path, "-S"), SMALL, "armv5")


def test_a_file_of_debug_information_is_refused(tmp_path):
    with pytest.raises(brklab.BrklabError, match="holds no code"):
        image_of(edited(arm_elf("newlib", "arm926"), tmp_path, "--only-keep-debug"))


@pytest.mark.parametrize("flags", [("-pie",), ("-no-pie",), ("-static-pie",)])
def test_linux_files_must_be_static(flags):
    with pytest.raises(brklab.BrklabError, match="-static"):
        image_of(glibc_elf(flags=flags))


@pytest.mark.slow
@settings(max_examples=150)
@given(data=st.data())
def test_a_damaged_file_is_laid_out_or_refused(data):
    content = bytearray(arm_elf("picolibc", "cortex-m3", flags=("-Wl,-S",)).read_bytes())
    [sections] = struct.unpack_from("<I", content, 32)
    places = st.integers(0, 200) | st.integers(sections - 3000, len(content) - 1)
    for place, value in data.draw(st.dictionaries(places, st.integers(0, 255), max_size=6)).items():
        content[place] = value
    own = data.draw(st.booleans())
    try:
        image = read_elf("damaged.elf", bytes(content))
        layout = guest_of(image, find_allocator(image, own_sbrk=own)).layout
    except brklab.BrklabError as error:
        assert "damaged.elf" in str(error)
    else:
        assert layout.base <= layout.start <= layout.ceiling


@pytest.mark.parametrize(("core", "target"), [("cortex-m3", "cortex-m"), ("cortex-a9", "armv7")])
def test_a_hook_inside_an_it_block_changes_no_result(core, target):
    path = arm_elf("newlib", core, ("it_block.c",), keep=("malloc", "free"))
    run = replay(path, "a = alloc(8); free(a); b = alloc(8)", target)
    assert run.results == (image_of(path).address_of("heap") + 8,) * 2
