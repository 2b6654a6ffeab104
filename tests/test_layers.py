import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "emu/brklab"
LAYERS = [
    "_errors", "_files", "_trace", "_image", "_machine", "_kernel", "_allocator", "_checks",
    "_engine", "_search", "_profile", "_report", "_api", "_cli", "_plugin",
]  # fmt: skip


def imports(layer):
    for path in [*PACKAGE.glob(f"{layer}.py"), *(PACKAGE / layer).rglob("*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield path.name, node.module.split(".")
            elif isinstance(node, ast.Import):
                yield from ((path.name, alias.name.split(".")) for alias in node.names)


def test_every_private_module_has_a_layer():
    assert {path.stem for path in PACKAGE.glob("_[a-z]*")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_one_way(layer):
    above = LAYERS[LAYERS.index(layer) + 1 :]
    against = [(file, name) for file, name in imports(layer) if set(name[1:2]) & set(above)]
    assert not against


def test_only_the_machine_touches_unicorn():
    users = {layer for layer in LAYERS for _, name in imports(layer) if name[0] == "unicorn"}
    assert users == {"_machine"}
