"""The package's structure: imports point down the layers, and no package reaches into another."""

import ast
import graphlib
import importlib
import subprocess
import sys
from pathlib import Path

import pytest
from layers import LAYERS

import algrad

ROOT = Path(algrad.__file__).parent
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): (
        ast.parse(path.read_text("utf-8"))
    )
    for path in ROOT.rglob("*.py")
}


def modules_in(package):
    return {name: tree for name, tree in MODULES.items() if name.split(".")[1:2] == [package]}


def imported(node):
    """The dotted names that can be imported at run time, inside functions too."""
    if isinstance(node, ast.ImportFrom):
        assert not node.level, "imports are absolute"
        yield from (f"{node.module}.{alias.name}" for alias in node.names)
    elif isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    for_mypy = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if for_mypy else ast.iter_child_nodes(node):
        yield from imported(child)


def is_private(name):
    return name.startswith("_") and not name.endswith("__") and name != "_"


def test_every_part_of_the_package_is_in_a_layer():
    assert {path.stem for path in ROOT.iterdir() if path.name[0] != "_"} == {*LEVEL, "py"}


@pytest.mark.parametrize("layer", LEVEL)
def test_imports_point_one_way(layer):
    for module, tree in modules_in(layer).items():
        for name in imported(tree):
            package, part, *_ = *name.split("."), ""
            if package == "algrad" and part != "__version__":
                assert LEVEL.get(part, len(LAYERS)) <= LEVEL[layer], f"{module} imports {name}"
            assert package != "autograd"
            if package in ("torch", "jax") and (package, layer) != ("jax", "checks"):
                own = f"algrad.backends.devices.{package}", f"algrad.compiler.engines.{package}"
                assert module in own or module.startswith(f"algrad.frontends.{package}.")


def test_imports_have_no_cycle():
    def module_of(name):
        return name if name in MODULES else name.rpartition(".")[0]

    graph = {name: set(map(module_of, imported(tree))) - {name} for name, tree in MODULES.items()}
    graphlib.TopologicalSorter(graph).prepare()  # which raises, and names the cycle


@pytest.mark.parametrize("layer", LEVEL)
def test_no_package_uses_the_private_names_of_another(layer):
    defined = {"_replace", "_asdict", "_fields", "_getframe"}  # documented by Python
    defined |= {
        "_print",
        "_print_level",
        "_module_format",
        "_ARRAY_API",
    }  # SymPy's printers, and NumPy's C API
    if layer == "compiler":
        defined.add("_lock")  # llvmlite's, for which a fork must wait
    defined |= {"_data"} if layer == "tables" else set()  # of xarray's Variable
    used = {}
    for module, tree in modules_in(layer).items():
        for name in imported(tree):
            if name.startswith("algrad.") and not name.startswith(f"algrad.{layer}."):
                assert not is_private(name.rpartition(".")[2]), f"{module} imports {name}"
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                defined.add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                defined.add(node.id)
            elif isinstance(node, ast.Attribute) and is_private(node.attr):
                if isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
                    defined.add(node.attr)
                used[node.attr] = f"{module}:{node.lineno}"
    assert {name: place for name, place in used.items() if name not in defined} == {}


@pytest.mark.parametrize("layer", LEVEL)
def test_no_class_overrides_a_private_member_from_another_package(layer):
    names = [name for name in modules_in(layer) if "torch" not in name.split(".")]
    for module in map(importlib.import_module, names):
        classes = [x for x in vars(module).values() if isinstance(x, type)]
        for cls in (cls for cls in classes if cls.__module__ == module.__name__):
            for base in cls.__mro__:
                if base.__module__.startswith("algrad.") and base.__module__.split(".")[1] != layer:
                    shared = vars(cls).keys() & vars(base).keys()
                    assert not list(filter(is_private, shared)), (cls, base)


def test_a_gradient_loads_nothing_heavy():
    script = (
        "import sys, algrad, numpy as np; algrad.grad(lambda x: np.sin(x).sum())(np.ones(2));"
        "print(*{name.partition('.')[0] for name in sys.modules})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"scipy", "sympy", "llvmlite", "rich", "jax", "dask", "pandas"}.intersection(loaded)


def test_threads_may_race_to_first_use():
    script = """
import sys, numpy as np, algrad as ag
from concurrent.futures import ThreadPoolExecutor
def drop_in():
    import algrad.numpy.linalg
jobs = [lambda: ag.grad(np.sin)(1.0), drop_in, lambda: ag.nn, lambda: ag.jit(np.exp)(1.0)]
sys.setswitchinterval(1e-4)
list(ThreadPoolExecutor(8).map(lambda job: job(), jobs * 2))
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=200)
