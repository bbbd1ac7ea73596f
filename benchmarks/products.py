"""Times the compiler's matrix products against NumPy's: `python benchmarks/products.py [WORD]`.

Each figure is the best of several runs, in microseconds. All of ours come first, since BLAS's
threads spin for long after a call. Ours are called from native code, as in a compiled program,
so NumPy's times include about a microsecond of Python that ours do not.
"""

import argparse
import ctypes
import time
import timeit

import numpy as np

from algrad.compiler.llvm.engine import compile
from algrad.compiler.llvm.ir import I64, PTR, Module
from algrad.compiler.llvm.products import product
from algrad.compiler.llvm.targets import runnable

# Name, dtype, batch, m, n, k, and the layouts of a, b and c: by rows (N), transposed (T), and
# with the last batch axis interleaved, as attention's heads are (H, or U if also transposed).
CASES = [
    ("layer", "f4", (), 1797, 128, 64, "NNN"),
    ("layer, d input", "f4", (), 1797, 64, 128, "NTN"),
    ("layer, d weights", "f4", (), 64, 128, 1797, "TNN"),
    ("narrow layer", "f4", (), 1797, 10, 128, "NNN"),
    ("narrow layer, d input", "f4", (), 1797, 128, 10, "NTN"),
    ("narrow layer, d weights", "f4", (), 128, 10, 1797, "TNN"),
    ("square layer", "f4", (), 1024, 128, 128, "NNN"),
    ("square layer, d input", "f4", (), 1024, 128, 128, "NTN"),
    ("square layer, d weights", "f4", (), 128, 128, 1024, "TNN"),
    ("heads, scores", "f4", (8, 4), 128, 128, 32, "HUN"),
    ("heads, mixing", "f4", (8, 4), 128, 32, 128, "NHH"),
    ("heads, d values", "f4", (8, 4), 128, 32, 128, "THH"),
    ("mixture", "f8", (25,), 1000, 10, 10, "NTN"),
    ("mixture, d factors", "f8", (25,), 10, 10, 1000, "TNN"),
    *[
        (f"vector, {name}", "f8", (), *sizes, "NNN")
        for rows, columns in [(569, 30), (1024, 128), (46, 128), (32, 14), (2000, 2000)]
        for name, sizes in [("right", (rows, 1, columns)), ("left", (1, columns, rows))]
    ],
    ("outer", "f8", (), 46, 128, 1, "NNN"),
    ("outer", "f8", (), 1000, 1000, 1, "NNN"),
    ("dot", "f8", (), 1, 1, 1000, "NNN"),
    ("dot", "f4", (), 1, 1, 1_000_000, "NNN"),
    ("tiny", "f8", (10_000,), 3, 3, 3, "NNN"),
    ("tiny", "f8", (10_000,), 3, 1, 3, "NNN"),
    ("patches", "f4", (), 50_000, 16, 27, "NNN"),
    ("patches, d filters", "f4", (), 27, 16, 50_000, "TNN"),
    ("patches, d input", "f4", (), 50_000, 27, 16, "NTN"),
    ("distances", "f8", (), 5000, 50, 3, "NTN"),
    ("projection", "f8", (), 5000, 3, 50, "NNN"),
    *[("cube", dtype, (), n, n, n, "NNN") for n in (30, 100, 300, 1000) for dtype in ("f4", "f8")],
    *[("large", "f8", (), 1024, 1024, 1024, layouts) for layouts in ("NNN", "TNN", "NTN")],
    ("large", "f4", (), 2000, 2000, 2000, "NNN"),
    *[
        ("border", "f8", (), n, n, n, layouts)
        for n in (256, 512, 768)
        for layouts in ("NNN", "TNN")
    ],
    ("border", "f4", (), 512, 512, 512, "NNN"),
    ("border", "f4", (), 256, 2048, 2048, "NNN"),
    ("border", "f4", (), 64, 3072, 768, "NNN"),
    ("border", "f4", (), 64, 768, 3072, "NTN"),
    ("border", "f4", (), 2048, 256, 2048, "NNN"),
    ("border", "f4", (), 2048, 2048, 256, "TNN"),
]


def array(dtype, batch, rows, columns, layout):
    if layout in "TU":
        return array(dtype, batch, columns, rows, "N" if layout == "T" else "H").mT
    if layout == "H":
        return array(dtype, (*batch[:-1], rows), batch[-1], columns, "N").swapaxes(-2, -3)
    numbers = np.random.default_rng(0).random((*batch, rows, columns), dtype)
    result = aligned(numbers.nbytes).view(dtype).reshape(numbers.shape)
    result[...] = numbers
    return result


def aligned(size):
    """Bytes that start on a cache line, as a compiled program's buffers do."""
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size]


def operands(dtype, batch, m, n, k, layouts):
    shapes = (m, k), (k, n), (m, n)
    return [array(dtype, batch, *shape, layout) for shape, layout in zip(shapes, layouts)]


def best(run):
    """Microseconds for one repeat of `run(repeats)`."""
    repeats = int(min(2000, 1 + 3e-3 / timeit.timeit(lambda: run(1), number=1)))
    return 1e6 * min(timeit.repeat(lambda: run(repeats), number=1, repeat=5)) / repeats


def ours(a, b, c, target, threads):
    """The time of a call, and the milliseconds that it took to compile."""
    start, module = time.perf_counter(), Module(target)
    strides = [[stride // x.itemsize for stride in x.strides] for x in (a, b, c)]
    sizes = c.shape[:-2], *c.shape[-2:], a.shape[-1]
    callee = product(module, c.dtype, *sizes, *strides, threads=threads, zero_wins=True)
    f = module.function("repeat", {"a": PTR, "b": PTR, "c": PTR, "scratch": PTR, "n": I64})
    with f.loop(0, f["n"]):
        f.call(callee.name, f.parameters[:4])
    code = compile(module)
    compiling = time.perf_counter() - start
    repeat = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(code.address("repeat"))
    scratch = aligned(callee.scratch_bytes)
    addresses = [x.ctypes.data for x in (a, b, c, scratch)]
    return best(lambda repeats: repeat(*addresses, repeats)), 1e3 * compiling


def numpys(a, b, c):
    return best(lambda repeats: [np.matmul(a, b, c) for _ in range(repeats)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", default=[""], help="run the cases so named")
    parser.add_argument("--target", choices=runnable(), default="host")
    parser.add_argument("--serial", action="store_true", help="keep ours to one thread")
    arguments = parser.parse_args()
    cases = [case for case in CASES if any(word in case[0] for word in arguments.words)]
    target = runnable()[arguments.target]
    time.sleep(0.2)  # BLAS's threads also spin when NumPy is imported.
    results = [ours(*operands(*case[1:]), target, not arguments.serial) for case in cases]
    print(f"{'':58}{'ours':>10}{'NumPy':>10}{'ratio':>7}{'GFLOP/s':>9}{'compile ms':>12}")
    for (name, dtype, batch, m, n, k, layouts), (spent, compiling) in zip(cases, results):
        theirs = numpys(*operands(dtype, batch, m, n, k, layouts))
        speed = 2e-3 * np.prod([*batch, m, n, k]) / spent
        shape = "x".join(map(str, [*batch, m, n, k]))
        print(f"{name:26}{dtype} {layouts} {shape:25}{spent:10.2f}{theirs:10.2f}", end="")
        print(f"{spent / theirs:7.2f}{speed:9.1f}{compiling:12.1f}")


if __name__ == "__main__":
    main()
