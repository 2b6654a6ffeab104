import shutil

import pytest

import brklab
from brklab._allocator.adapter import listed, presets
from brklab._allocator.signature import parse_signature
from brklab._image.sources import Sources
from support.paths import BUNDLED
from support.replays import checks, replay
from support.toolchains import arm_elf, glibc_elf

SHAPES = {
    "shape-freertos": ("freertos", 8, "alloc calloc free"),
    "shape-tlsf": ("tlsf", 4, "alloc memalign realloc free"),
    "shape-o1heap": ("o1heap", 16, "alloc free"),
    "shape-umm": ("umm_malloc", 4, "alloc calloc realloc free"),
    "shape-freertos-regions": ("freertos", 8, "alloc free"),
    "shape-threadx": ("threadx", 4, "alloc free"),
    "shape-threadx-block": ("threadx-block", 4, "alloc free"),
    "shape-zephyr": ("zephyr", 4, "alloc memalign realloc free"),
    "shape-rt-thread": ("rt-thread", 8, "alloc realloc free"),
    "shape-rt-thread-memheap": ("rt-thread-memheap", 4, "alloc realloc free"),
    "shape-lwip": ("lwip", 4, "alloc calloc free"),
    "shape-lvgl": ("lvgl", 4, "alloc realloc free"),
    "shape-mbedtls": ("mbedtls", 4, "alloc calloc free"),
    "shape-tinyalloc": ("tinyalloc", 8, "alloc calloc free"),
    "shape-contiki": ("contiki", 4, "alloc calloc realloc free"),
    "shape-operators": ("operators", 8, "alloc free"),
    "shape-layout": ("", 8, "alloc memalign realloc free"),
    "shape-custom": ("", 8, "alloc free"),
    "heap-firstfit": ("standard", 8, "alloc calloc memalign realloc free trim"),
}
OWN_SBRK = "static char ram[4096], *top = ram; %s void *sbrk(int n) { return (top += n) - n; }\n"
BUMP = "void *%s(unsigned n) { return sbrk(n); }\n"


def test_every_call_in_the_presets_is_well_written():
    calls = [
        call
        for preset in presets().values()
        for key in preset.functions.__struct_fields__
        for call in listed(getattr(preset.functions, key)) + listed(preset.init)
    ]
    assert len(calls) > 50
    assert all(parse_signature(call).names for call in calls)


@pytest.mark.slow
@pytest.mark.parametrize("guest", SHAPES)
def test_a_shape_needs_no_options_and_gives_no_alarm(guest, allocator_of):
    preset, alignment, functions = SHAPES[guest]
    allocator = allocator_of(guest)
    assert (allocator.preset, allocator.alignment) == (preset, alignment)
    assert set(allocator.functions) == set(functions.split())
    [run] = brklab.fuzz(guest, targets=["armv5"], cases=50, jobs=1).runs
    assert (run.findings, run.failure) == ((), "")
    assert run.succeeded > 1000


@pytest.mark.sampled(2)
@pytest.mark.parametrize("guest", [name for name in SHAPES if name.startswith("shape")])
def test_a_fault_planted_in_a_shape_shows(guest, tmp_path):
    shutil.copytree(BUNDLED / "shapes", tmp_path, dirs_exist_ok=True)
    pool = tmp_path / "pool.h"
    pool.write_text(pool.read_text().replace("length, USED);", "length, 0);"))
    path = min(tmp_path.glob(f"{guest}.*"), key=lambda each: each.suffix != ".toml")
    assert checks(replay(guest, "a = alloc(40); b = alloc(40)")) == []
    assert checks(replay(path, "a = alloc(40); b = alloc(40)")) == ["overlap"]


@pytest.mark.parametrize(("returned", "expected"), [("0x55555501", []), ("0x55555500", ["abort"])])
def test_only_the_low_byte_of_a_bool_self_check_counts(write, returned, expected):
    source = (BUNDLED / "shapes/shape-umm.c").read_text().partition("bool umm_integrity")[0]
    path = write("umm.c", f"{source}int umm_integrity_check(void) {{ return {returned}; }}")
    assert checks(replay(path, "a = alloc(8)", include=[BUNDLED / "shapes"])) == expected


def test_freertos_alignment_is_the_ports(allocator_of):
    extra = Sources((), define=("portBYTE_ALIGNMENT=32",))
    assert allocator_of("shape-freertos", extra=extra).alignment == 32


def test_a_pool_is_no_larger_than_its_allocator_can_index():
    run = replay("shape-umm", "a = alloc(200K); b = alloc(100K)", brk_limit=1 << 20)
    assert run.results[0] and not run.results[1]


@pytest.mark.parametrize(
    ("library", "preset", "sbrk"),
    [
        ("newlib", "newlib", "_sbrk"),
        ("newlib-nano", "newlib", "_sbrk"),
        ("picolibc",) * 2 + ("sbrk",),
    ],
)
def test_c_libraries_are_known(library, preset, sbrk, allocator_of):
    allocator = allocator_of(arm_elf(library, "cortex-m3"))
    assert (allocator.preset, allocator.sbrk.name, allocator.alignment) == (preset, sbrk, 8)
    assert {"alloc", "free", "realloc", "calloc", "memalign"} <= set(allocator.functions)
    assert "sbrk" in allocator_of(arm_elf(library, "cortex-m3"), own_sbrk=True).functions


def test_glibc_keeps_its_own_way_to_the_kernel(allocator_of):
    allocator = allocator_of(glibc_elf())
    assert (allocator.preset, allocator.sbrk) == ("glibc", None)


def test_reentrant_names_stand_in_and_the_rest_is_listed(allocator_of):
    elf = arm_elf("newlib-nano", "cortex-m3", board=True, keep=("_malloc_r", "_free_r"))
    allocator = allocator_of(elf)
    assert allocator.functions["alloc"].name == "_malloc_r"
    assert "realloc" in allocator.missing
    assert "-u,realloc" in allocator.notes[0]
    assert replay(elf, "a = alloc(8); free(a)", "cortex-m").succeeded == 1


def test_a_port_that_replaces_sbrk_r_has_that_one_modelled(write, allocator_of):
    port = write(
        "port.c",
        "void *_sbrk_r(void *r, int n) { return (void *)-1; }\n"
        "void *_sbrk(int n) { return _sbrk_r(0, n); }\n",
    )
    elf = arm_elf("newlib-nano", "arm926", ("idle.c", port))
    assert allocator_of(elf).sbrk.name == "_sbrk_r"
    assert replay(elf, "a = alloc(8)", "armv5").succeeded == 1


def test_an_rtos_heap_comes_first_and_the_other_is_named(allocator_of):
    extra = Sources((BUNDLED / "heaps/heap-firstfit.c",))
    allocator = allocator_of("shape-freertos", extra=extra)
    assert allocator.preset == "freertos"
    assert any('preset = "standard"' in note for note in allocator.notes)


def test_a_file_with_only_an_sbrk_has_the_sbrk_contract(write, allocator_of):
    allocator = allocator_of(write("sbrk.c", OWN_SBRK % ""))
    assert (allocator.contract, allocator.own_sbrk) == ("sbrk", True)
    assert allocator.functions == {"sbrk": allocator.sbrk}


def test_the_runtimes_sbrk_is_not_taken_for_the_users(write, allocator_of):
    path = write("heap.c", "#include <unistd.h>\n" + BUMP % "take")
    assert allocator_of(path).contract == "none"


def test_a_static_sbrk_is_never_replaced(write, allocator_of):
    allocator = allocator_of(write("heap.c", OWN_SBRK % "static" + BUMP % "malloc"))
    assert (allocator.preset, allocator.sbrk) == ("standard", None)


@pytest.mark.slow
@pytest.mark.parametrize("define", [[], ["USE_DL_PREFIX"]], ids=["386", "armv5-prefixed"])
def test_dlmalloc_gives_no_false_alarm(dlmalloc, define):
    target = "armv5" if define else "386"
    [run] = brklab.fuzz(dlmalloc, targets=[target], define=define, cases=200, jobs=1).runs
    # test_reproducer.py shows that this one is true.
    assert {(each.check, each.function) for each in run.findings} <= {("alignment", "init_top")}
    assert not run.failure
    assert run.succeeded > 10_000


TWO_STEP_TLSF = """
#include "shape-tlsf.c"
void *tlsf_create(void *memory) { return memory; }
void *tlsf_add_pool(void *heap, void *memory, size_t size)
{
    return pool_init(heap, memory, size) ? memory : 0;
}
static char control[64], memory[4096];
int main(void)
{
    return tlsf_add_pool(tlsf_create(control), memory, 99) == tlsf_malloc(control, 1);
}
"""
FIXED_UMM = """
#include "shape-umm.c"
static _Alignas(8) char memory[4096];
void umm_init(void) { pool_init(&pool, memory, sizeof memory); }
int main(void) { return umm_init(), !umm_malloc(1); }
"""
NO_INIT = '#include "shape-zephyr.c"\nint main(void) { return !sys_heap_alloc((void *)64, 1); }'
WITH_LWIP = '#include "shape-lwip.c"\nint main(void) { return mem_init(), !mem_malloc(1); }'


def pruned_firmware(write, source):
    flags = "-w", "-ffunction-sections", "-fno-inline", "-fno-ipa-cp", f"-I{BUNDLED / 'shapes'}"
    return arm_elf("newlib-nano", "cortex-m3", (write("main.c", source),), board=True, flags=flags)


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("source", "preset"),
    [(TWO_STEP_TLSF, "tlsf-pools"), (FIXED_UMM, "umm_malloc-fixed"), (WITH_LWIP, "lwip")],
    ids=["tlsf", "umm_malloc", "lwip"],
)
def test_a_preset_survives_a_linker_that_drops_what_is_not_called(
    write, allocator_of, source, preset
):
    elf = pruned_firmware(write, source)
    assert allocator_of(elf).preset == preset
    run = replay(elf, "a = alloc(8); b = alloc(100)", "cortex-m")
    assert (run.succeeded, checks(run)) == (2, [])


def test_a_heap_whose_init_is_gone_is_still_named(write, allocator_of):
    allocator = allocator_of(pruned_firmware(write, NO_INIT))
    assert allocator.preset == "newlib"
    assert any(
        "sys_heap_alloc is not tested" in n and "sys_heap_init" in n for n in allocator.notes
    )


def test_the_user_picks_among_presets_and_an_old_adapter_keeps_its_own(write, allocator_of):
    elf = pruned_firmware(write, WITH_LWIP)
    assert allocator_of(elf, preset="newlib").preset == "newlib"
    assert allocator_of(write("a.toml", f'binary = "{elf}"'), targets=()).preset == "newlib"


def test_a_namesake_with_other_parameters_gets_no_preset(write, allocator_of):
    source = "void mem_init(void *at, int n) {}\nvoid *mem_malloc(unsigned n) { return 0; }\n"
    assert allocator_of(write("heap.c", source)).contract == "none"


@pytest.mark.slow
def test_a_heap_at_a_fixed_address_is_asked_for_and_not_accused(write, target):
    source = (BUNDLED / "shapes/shape-lwip.c").read_text().replace("char ram_heap[16000];", "")
    source = source.replace("ram_heap, sizeof ram_heap", "(char *)0x30044000, 16000")
    path, options = write("mem.c", source), {"include": [BUNDLED / "shapes"]}
    with pytest.raises(brklab.BrklabError, match=r"page at 0x30044000.*array ="):
        replay(path, "a = alloc(8)", target, **options)
    adapter = write("a.toml", 'sources = "mem.c"\narray = "0x30044000[16000]"')
    assert brklab.fuzz(adapter, targets=[target], cases=50, jobs=1, **options).passed
