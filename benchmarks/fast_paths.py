"""What each fast path gains on a function that it applies to, as a Markdown table.

python benchmarks/fast_paths.py
"""

import sys
import timeit
from contextlib import nullcontext
from pathlib import Path

import numpy as np

import algrad as ag

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from fast_paths import FAST_PATHS


def least_times(path, rounds=7):
    """The least seconds for a value and gradient, with the fast path and without it."""
    x, f = np.random.default_rng(0).normal(size=path.shape), ag.value_and_grad(path.function)
    times = [], []
    for _ in range(rounds):
        for found, context in zip(times, (nullcontext, path.off)):
            with context():
                found += timeit.repeat(lambda: f(x), number=1, repeat=10)
    return map(min, times)


if __name__ == "__main__":
    print("| fast path | with, µs | without, µs | gain |\n|---|--:|--:|--:|")
    for name, path in FAST_PATHS.items():
        fast, general = least_times(path)
        print(f"| {name} | {1e6 * fast:,.0f} | {1e6 * general:,.0f} | {general / fast:.2f} |")
