"""Each layer of `monsters` imports only from the layers before it."""

import ast
from pathlib import Path

import monsters

PACKAGE_DIRECTORY = Path(monsters.__file__).parent
LAYERS = [
    {"settings"},
    {"arrays", "data"},
    {"figures"},
    {"numpy_backend"},
    {"families"},
    {"model"},
    {"inference"},
    {"posterior"},
    {"bambi_compat"},
    {"criteria", "fitting", "predictions"},
    {"__init__"},
]
RANKS = {name: rank for rank, names in enumerate(LAYERS) for name in names}


def list_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("monsters"):
            yield from node.module.split(".")[1:2] or [name.name for name in node.names]


def test_no_module_imports_from_a_later_layer():
    violations = []
    for path in PACKAGE_DIRECTORY.rglob("*.py"):
        module_name = path.relative_to(PACKAGE_DIRECTORY).parts[0].removesuffix(".py")
        for imported in list_imported_modules(path):
            if imported != module_name and RANKS[imported] >= RANKS[module_name]:
                violations.append((path.name, imported))
    assert violations == []
