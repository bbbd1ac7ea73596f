"""Race the value and gradient of `ag.loops` against Numba's time for the value alone.

python benchmarks/loops.py
"""

from statistics import geometric_mean

import numba
import numpy as np
from loop_workloads import PROGRAMS
from timing import race, seconds

import algrad as ag


def measure(f, x, *data):
    value, both = numba.njit(f), ag.jit(ag.value_and_grad(ag.loops(f)))
    runs = {"Numba": lambda x: value(x, *data), "algrad": lambda x: both(x, *data)}
    first = {name: seconds(run, x) for name, run in runs.items()}
    y, gradient = both(x, *data)
    t, h = np.random.default_rng(0).random(x.shape), 3e-7
    slope = (value(x + h * t, *data) - value(x - h * t, *data)) / (2 * h)
    np.testing.assert_allclose([y, np.vdot(gradient, t)], [value(x, *data), slope], 1e-3)
    best = race(runs, x)
    ratio = best["algrad"] / best["Numba"]
    row = 1e3 * best["Numba"], 1e3 * best["algrad"], ratio, first["algrad"]
    print(f"| {f.__name__} |", " | ".join(f"{x:.2g}" for x in row), "|", flush=True)
    return ratio


if __name__ == "__main__":
    print("| workload | Numba, ms | algrad, ms | ratio | first call, s |\n|---|" + "--:|" * 4)
    print(f"Geometric mean: {geometric_mean(measure(f, *xs) for f, xs in PROGRAMS.items()):.2f}")
