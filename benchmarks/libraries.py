"""How much of other people's scientific code `ag.adapt` differentiates and compiles, and how fast.

    python benchmarks/libraries.py [--time] [--why] [package ...]

The packages are the dependency group `libraries`. A case counts if its value and slope agree with
the plain call and its central difference, at two points. It counts as compiled only if a further
call runs none of its Python. `--why` prints each error in full, and `--time` adds the time of a
call, as a multiple of the plain call's.
"""

import argparse
import itertools
import statistics
import timeit
import traceback
import warnings
from collections import Counter

import numpy as np
from library_cases import PACKAGES

import algrad as ag

POINTS = 1.1, 0.7  # the second may reuse the code that was compiled at the first
STEP = 1e-5
MODES = "as it is", "adapted", "compiled"
RUNS = itertools.count()  # of any case in Python


def energy_of(case):
    """One real number that depends on every output."""

    def energy(p):
        next(RUNS)
        y = case(p)
        return sum(np.sum(np.abs(part) ** 2) for part in (y if type(y) in (tuple, list) else [y]))

    return energy


def verdict(title, f, want, why):
    try:
        got = [f(p) for p in POINTS]
    except Exception as error:
        if not title.endswith(MODES[0]):
            print(f"  {title}: {type(error).__name__}: {error}".splitlines()[0][:140])
            if why:
                traceback.print_exc()
        return "raised"
    if not np.allclose(got, want, rtol=2e-5, atol=1e-9):
        print(f"  {title}: WRONG: {np.ravel(got)} for {np.ravel(want)}")
        return "wrong"
    if title.endswith("compiled") and runs_python(f):
        print(f"  {title}: right, but it runs in Python")
        return "uncompiled"
    return "right"


def runs_python(f):
    before = next(RUNS)
    for p in POINTS:
        f(p)
    return next(RUNS) > before + 1


def seconds(f):
    once = timeit.timeit(lambda: f(POINTS[0]), number=1)
    number = max(1, int(0.003 / once))
    return min(timeit.repeat(lambda: f(POINTS[0]), number=number, repeat=3)) / number


def score(name, f, packages, options, ratios):
    """The verdict in each mode. With `--time`, this adds to the lists in `ratios`."""
    want = [(f(p), (f(p + STEP) - f(p - STEP)) / (2 * STEP)) for p in POINTS]
    plain = seconds(f) if options.time else None
    both = ag.value_and_grad(f)
    runs = dict(zip(MODES, [both, both, ag.jit(both)]))
    verdicts = {MODES[0]: verdict(f"{name}, {MODES[0]}", both, want, False)}
    with ag.adapt(*packages):
        for mode in MODES[1:]:
            verdicts[mode] = verdict(f"{name}, {mode}", runs[mode], want, options.why)
        if plain and verdicts["adapted"] == verdicts["compiled"] == "right":
            for times, run in zip(ratios.values(), [f, both, runs["compiled"]]):
                times.append(seconds(run) / plain)
    return verdicts


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("packages", nargs="*")
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--why", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    warnings.filterwarnings("always" if options.why else "ignore", "jit ")
    total = Counter()
    ratios = {"the value, while adapted": [], "with its gradient": [], "the same, compiled": []}
    for make, others in PACKAGES.items():
        name, counts = make.__name__, Counter()
        if options.packages and name not in options.packages:
            continue
        for case, f in make().items():
            verdicts = score(f"{name}.{case}", energy_of(f), [name, *others], options, ratios)
            counts.update(["cases", *verdicts.items()])
        report(name, counts)
        total += counts
    report("all", total)
    for title, times in ratios.items():
        if times:
            middle = statistics.median(times)
            print(f"{title}: median {middle:.2g}, from {min(times):.2g} to {max(times):.2g}")
    raise SystemExit(any(total[mode, "wrong"] for mode in MODES))


def report(name, counts):
    right = ", ".join(f"{counts[mode, 'right']} {mode}" for mode in MODES)
    wrong = sum(counts[mode, "wrong"] for mode in MODES)
    print(f"{name}: of {counts['cases']}, {right}; {wrong} wrong", flush=True)


if __name__ == "__main__":
    main()
