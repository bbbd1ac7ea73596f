"""Times the compiler's inline functions against NumPy's: `python benchmarks/elementary.py`.

Figures are nanoseconds an element, on one thread and in the first cache, the best of several runs.
"""

import ctypes
import time
import timeit

import numpy as np

from algrad.compiler.llvm.elementary import FUNCTIONS
from algrad.compiler.llvm.engine import compile
from algrad.compiler.llvm.ir import I64, PTR, Module, element_of, load, store

SIZE, REPEATS = 1024, 50
COMPOSED = {"sigmoid": lambda x: 1 / (1 + np.exp(-x)), "sech2": lambda x: 1 / np.cosh(x) ** 2}


def best(run):
    return 1e9 * min(timeit.repeat(run, number=1, repeat=7)) / (SIZE * REPEATS)


def ours(name, arguments):
    """The time for an element, and the milliseconds that it took to compile."""
    start, module, element = time.perf_counter(), Module(), element_of(arguments[0].dtype)
    lanes, out = module.target.lanes(element.bits), np.empty_like(arguments[0])
    f = module.function("map", {"x": PTR, "y": PTR, "out": PTR, "n": I64})
    with f.loop(0, REPEATS), f.loop(0, f["n"], lanes) as loop:
        xs = [load(pointer, element, loop.index, lanes) for pointer in f.parameters[:2]]
        store(f["out"], FUNCTIONS[name](*xs[: len(arguments)]), loop.index)
    code = compile(module)
    compiling = time.perf_counter() - start
    run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(code.address("map"))
    addresses = [x.ctypes.data for x in (arguments[0], arguments[-1], out)]
    return best(lambda: run(*addresses, SIZE)), 1e3 * compiling


def numpys(name, arguments):
    function = COMPOSED.get(name) or getattr(np, name)
    return best(lambda: [function(*arguments) for _ in range(REPEATS)])


def main():
    print(f"{'':20}{'ours':>8}{'NumPy':>8}{'compile ms':>12}")
    for dtype in ("float32", "float64"):
        for name in FUNCTIONS:
            shape = (2 if name in ("pow", "logaddexp") else 1, SIZE)
            arguments = list(np.random.default_rng(0).uniform(0.1, 4, shape).astype(dtype))
            spent, compiling = ours(name, arguments)
            print(f"{name:12}{dtype:8}{spent:8.2f}{numpys(name, arguments):8.2f}{compiling:12.1f}")


if __name__ == "__main__":
    main()
