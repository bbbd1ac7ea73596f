"""Peak memory of a gradient, compiled and not, and how time and memory grow with tenfold data."""

import gc
import sys
import time
import tracemalloc

import numpy as np
import workloads

import algrad as ag


def rows(theta, data):
    return theta, [np.concatenate([d] * 10) for d in data]


def longer(theta, data):
    return np.tile(theta, 10), data


# How each workload gets ten times the work. The rest have their sizes built in.
TENFOLD = {
    "rosenbrock": longer,
    "logreg": rows,
    "mlp": rows,
    "gmm": lambda *_: workloads.make_gmm(n=10_000),
    "lse": longer,
    "llsq": lambda *_: workloads.make_llsq(n=10_240),
    "ode": longer,
    "lstm": rows,
    "attention": lambda *_: workloads.make_attention(batch=80),
}


def measure(workload, theta, data):
    """Seconds for the first and for a later compiled call; bytes, compiled and uncompiled."""
    eager = ag.value_and_grad(lambda *xs: workload.loss(np, *xs))
    compiled, times = ag.jit(eager), []
    for _ in range(30):
        start = time.perf_counter()
        compiled(theta, *data)
        times.append(time.perf_counter() - start)
    del compiled  # This frees the shared scratch block, which must be allocated again to be seen.
    gc.collect()
    peaks = []
    for f in ag.jit(eager), eager:
        # A compiled function leaves its arena and tables, so its first call counts too.
        tracemalloc.start()
        f(theta, *data)
        gc.collect()
        tracemalloc.reset_peak()
        f(theta, *data)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return times[0], min(times), *peaks


if __name__ == "__main__":
    print("| workload | jit, kB | uncompiled, kB | tenfold: first call | time | jit memory |")
    print("|---|--:|--:|--:|--:|--:|")
    ag.jit(ag.grad(np.sin))(1.0)
    for workload in workloads.WORKLOADS:
        if sys.argv[1:] and workload.name not in sys.argv:
            continue
        theta, data = workload.make()
        small, growth = measure(workload, theta, data), ["", "", ""]
        if grow := TENFOLD.get(workload.name):
            large = measure(workload, *grow(theta, data))
            growth = [f"{b / a:.1f}" for a, b in zip(small[:3], large)]
        cells = workload.name, *(f"{peak / 1e3:,.0f}" for peak in small[2:]), *growth
        print("|", " | ".join(cells), "|", flush=True)
