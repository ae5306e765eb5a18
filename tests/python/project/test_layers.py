"""Includes and imports run one way."""

import ast
import graphlib
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
LAYERS = {"serried": 0, "scalar": 1, "base": 2, "runtime": 3, "rows": 4, "ops": 5, "bindings": 6}
PACKAGE = ROOT / "python" / "serried"


def includes():
    """Each file's name as it is included, and what it includes."""
    for folder in ("include", "src", "python"):
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".h", ".cpp", ".cuh"):
                name = path.relative_to(ROOT / folder).as_posix()
                for included in re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE):
                    yield name, included


def back_end(name):
    return next((part for part in name.split("/") if part in ("cpu", "cuda")), None)


def why_wrong(name, included):
    if LAYERS[included.split("/")[0]] > LAYERS[name.split("/")[0]]:
        return "a higher layer"
    if {back_end(name), back_end(included)} == {"cpu", "cuda"}:
        return "the other back end"
    if included.endswith(".cuh") and not name.endswith(".cuh"):
        return "a kernel"
    return None


def test_includes_run_one_way():
    pairs = list(includes())
    assert len(pairs) > 500
    assert [(*pair, why) for pair in pairs if (why := why_wrong(*pair))] == []


@pytest.mark.parametrize(
    ("name", "included", "why"),
    [
        ("rows/tiles.h", "ops/scan/rules.h", "a higher layer"),
        ("serried/rows.h", "base/dims.h", "a higher layer"),
        ("ops/scan/cpu/scan.cpp", "runtime/cuda/gpu.h", "the other back end"),
        ("ops/scan/cuda/scan.cpp", "ops/scan/cuda/scan.cuh", "a kernel"),
    ],
)
def test_a_wrong_include_is_noticed(name, included, why):
    assert why_wrong(name, included) == why


def module_name(path):
    parts = path.relative_to(PACKAGE.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


MODULES = {module_name(path): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def imports(node, function=None):
    """Each of the package's modules that is imported at run time, and in which function."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING":
            continue
        names = []
        if isinstance(child, ast.Import):
            names = [alias.name for alias in child.names]
        elif isinstance(child, ast.ImportFrom):
            inner = [f"{child.module}.{alias.name}" for alias in child.names]
            names = [
                name if name in {*MODULES, "serried._core"} else child.module for name in inner
            ]
        yield from ((name, function) for name in names if name in MODULES)
        yield from imports(child, child.name if isinstance(child, ast.FunctionDef) else function)


def imports_of_frameworks():
    return {
        (name, function, imported)
        for name, tree in MODULES.items()
        for imported, function in imports(tree)
        if imported.startswith("serried.torch") and not name.startswith("serried.torch")
    }


def test_the_core_imports_no_framework():
    assert imports_of_frameworks() == {
        ("serried._ragged", function, "serried.torch._nested")
        for function in ("from_nested", "to_nested")
    }


def test_imports_have_no_cycle():
    graph = {name: {imported for imported, _ in imports(tree)} for name, tree in MODULES.items()}
    assert "serried._ragged" in graph["serried._padded"]
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)
