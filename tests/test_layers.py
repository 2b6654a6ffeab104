"""Which module may import which."""

import ast
import re
from graphlib import TopologicalSorter

import pytest

from support.paths import ROOT

PACKAGE = ROOT / "emu/brklab"
# Each imports only those before it.
LAYERS = [
    "_words", "_text", "_errors", "_files", "_trace", "_image", "_machine", "_kernel",
    "_allocator", "_checks", "_loader", "_process", "_debugger", "_exact", "_fast", "_program",
    "_symbolic", "_blame", "_search", "_profile", "_report", "_api", "_cli", "_plugin",
]  # fmt: skip
ENGINES = {"_exact", "_fast", "_program", "_symbolic"}


def module_name(path):
    return ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(
        ".__init__"
    )


SOURCES = {module_name(path): path.read_text() for path in PACKAGE.rglob("*.py")}


def imported_by(source):
    """Imports inside functions count too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            for alias in node.names:
                module = f"{node.module}.{alias.name}"
                yield module if module in SOURCES else node.module


def layer_of(module):
    """Modules of other projects go by their first name."""
    return module.removeprefix("brklab.").partition(".")[0]


IMPORTS = {module: set(imported_by(source)) for module, source in SOURCES.items()}


def crossings(layer, others):
    return [
        (module, name)
        for module, names in IMPORTS.items()
        for name in names
        if layer_of(module) == layer and layer_of(name) in others
    ]


def test_every_private_module_has_a_layer():
    assert {path.stem for path in PACKAGE.glob("_[a-z]*")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    assert not crossings(layer, LAYERS[LAYERS.index(layer) + 1 :])


def test_no_modules_import_each_other_in_a_circle():
    # The package's own module imports its names only when they are used.
    graph = {module: names for module, names in IMPORTS.items() if module != "brklab"}
    assert set(TopologicalSorter(graph).static_order()) >= graph.keys()


@pytest.mark.parametrize("engine", sorted(ENGINES))
def test_the_engines_and_whole_programs_stay_apart(engine):
    assert not crossings(engine, ENGINES - {engine})


def test_reports_run_no_guest():
    assert not crossings("_report", {"_machine", "_process", *ENGINES, "_blame", "_search"})


def test_only_the_machine_touches_unicorn():
    assert {layer for layer in LAYERS if crossings(layer, {"unicorn"})} == {"_machine"}


def test_only_the_loader_works_out_where_memory_comes_from():
    declared = re.compile(r"allocator\.(pools|pool_limit|regions|arrays|sbrk|own_sbrk)\b")
    readers = {layer_of(module) for module, source in SOURCES.items() if declared.search(source)}
    assert readers - {"_allocator"} == {"_loader"}
