import ast
import subprocess
import sys
from pathlib import Path

import pytest

import algrad

ROOT = Path(algrad.__file__).parent
LAYERS = [
    ["algebra"],
    ["backends"],
    ["numpy", "scipy", "compiler"],
    ["transforms"],
    ["checks", "nn", "display", "tensors"],
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("layer", LEVEL)
def test_imports_point_one_way(layer):
    paths = [*ROOT.glob(f"{layer}/**/*.py"), *ROOT.glob(f"{layer}.py")]
    assert paths
    for path in paths:
        for name in imported(path):
            package, part, *_ = *name.split("."), ""
            if package == "algrad" and part != "__version__":
                assert LEVEL.get(part, len(LAYERS)) <= LEVEL[layer], f"{path} imports {name}"
            assert package not in ("torch", "autograd")
            assert package != "jax" or layer == "checks"


def test_every_part_of_the_package_is_in_a_layer():
    assert {path.stem for path in ROOT.iterdir() if path.name[0] != "_"} == {*LEVEL, "py"}


def test_a_gradient_loads_nothing_heavy():
    script = (
        "import sys, algrad, numpy as np; algrad.grad(lambda x: np.sin(x).sum())(np.ones(2));"
        "print(*{name.partition('.')[0] for name in sys.modules})"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"scipy", "sympy", "llvmlite", "rich", "jax", "dask"}.intersection(loaded)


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
