"""Race value-and-gradient against JAX, PyTorch and HIPS autograd, and print Markdown tables.

    python benchmarks/speed.py [--chart FILE.svg] [WORKLOAD ...]

torch.compile needs a C++ compiler. Run nothing else meanwhile.
"""

import argparse
import math
from statistics import geometric_mean

import jax
import matplotlib.pyplot as plt
import more_workloads
import numpy as np
import workloads
from peers import contenders
from timing import race, seconds

import algrad as ag

WORKLOADS = {each.name: each for each in workloads.WORKLOADS + more_workloads.WORKLOADS}
PEERS = "JAX", "torch.compile", "PyTorch", "autograd"


def measure(workload):
    theta, data = workload.make()
    runs = contenders(workload, data)
    first = {name: seconds(run, theta) for name, run in runs.items()}
    reference, tolerance = runs["PyTorch"](theta), 1e-4 if theta.dtype == "f4" else 1e-7
    for name, run in runs.items():
        for got, want in zip(run(theta), reference):
            assert np.max(np.abs(got - want)) < tolerance * np.max(np.abs(want)), name
    return first, race(runs | {"NumPy": lambda theta: workload.loss(np, theta, *data)}, theta)


def ratio(best):
    return best["jit"] / min(best.get(peer, math.inf) for peer in PEERS)


def figure(x):
    return "" if x is None else f"{float(f'{x:.3g}'):,g}"


def table(heads, rows):
    print("\n| workload |", " | ".join(heads), "|\n|---|" + "--:|" * len(heads))
    for name, row in rows.items():
        print(f"| {name} |", " | ".join(map(figure, row)), "|")


def report(firsts, bests):
    columns = "jit", *PEERS, "uncompiled"
    table(
        [*columns, "jit / best peer"],
        {n: [*(b.get(c) and 1e6 * b[c] for c in columns), ratio(b)] for n, b in bests.items()},
    )
    table(
        ["NumPy, µs", "jit / NumPy", "uncompiled / NumPy", "first call, s", "JAX's, s"],
        {
            n: [
                1e6 * b["NumPy"],
                b["jit"] / b["NumPy"],
                b["uncompiled"] / b["NumPy"],
                firsts[n]["jit"],
                firsts[n].get("JAX"),
            ]
            for n, b in bests.items()
        },
    )
    # JAX cannot compile "scalar", whose ratio would swamp the mean.
    compiled = geometric_mean([ratio(b) for name, b in bests.items() if name != "scalar"] or [1])
    eager = geometric_mean(b["uncompiled"] / b["PyTorch"] for b in bests.values())
    print(f"\nGeometric means: jit / best peer {compiled:.2f}, uncompiled / PyTorch {eager:.2f}")


def chart(bests, path):
    names = sorted(bests, key=lambda name: -ratio(bests[name]))
    _, axes = plt.subplots(figsize=(7, 0.27 * len(names) + 1.2), layout="constrained")
    for peer, marker in zip(PEERS, "osD^"):
        times = [bests[name].get(peer, math.nan) / bests[name]["jit"] for name in names]
        axes.plot(times, names, marker, label=peer, alpha=0.85)
    axes.axvline(1, color="black", label="algrad jit")
    axes.set(xscale="log", xlabel="time for value and gradient, as a multiple of algrad's")
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    plt.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--chart")
    options = parser.parse_args()
    for library, xp in (jax, jax.numpy), (ag, np):  # keeps start-up out of the first calls
        library.jit(library.grad(lambda x, xp=xp: xp.sum(xp.sin(x))))(np.ones(3))
    firsts, bests = {}, {}
    for name in options.names:
        firsts[name], bests[name] = measure(WORKLOADS[name])
        print(f"{name}: {ratio(bests[name]):.2g} of the best peer's time", flush=True)
    report(firsts, bests)
    if options.chart:
        chart(bests, options.chart)
