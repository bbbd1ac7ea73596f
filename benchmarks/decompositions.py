"""Races compiled gradients of small matrix functions, and of special functions, against JAX.

    python benchmarks/decompositions.py [pattern]

It runs the workloads whose names match the pattern. Times are the best of several calls.
"""

import re
import sys
from functools import partial

import jax
import jax.scipy.linalg
import jax.scipy.special
import numpy
from timing import first_and_best

import algrad as ag
import algrad.scipy.linalg
import algrad.scipy.special

jax.config.update("jax_enable_x64", True)
LIBRARIES = {numpy: (algrad.scipy, ag.scan), jax.numpy: (jax.scipy, jax.lax.scan)}
SPECIAL = "gammaln digamma betaln erf erfc ndtr log_ndtr ndtri i0e i1e xlogy"
STACKS = {2: 10_000, 3: 5000, 4: 3000, 8: 800, 16: 200, 32: 48, 64: 12}


def eigvalsh(np, a):
    return np.sum(np.linalg.eigvalsh(a @ a.mT) ** 1.3)


def logarithm(np, a):
    w, v = np.linalg.eigh(a @ a.mT)
    return np.sum((v * np.log(w)[..., None, :]) @ v.mT * a)


def vectors(np, a):
    """Unlike the others, this depends on the signs of the vectors."""
    return np.sum(np.exp(np.linalg.eigh(a + a.mT)[1]))


def svdvals(np, a):
    return np.sum(np.linalg.svd(a, compute_uv=False) ** 1.3)


def polar(np, a):
    u, _, vh = np.linalg.svd(a, full_matrices=False)
    return np.sum((u @ vh - a) ** 2)


def qr(np, a):
    q, r = np.linalg.qr(a)
    return np.sum(q**3) + np.sum(r**3)


def expm(np, a):
    return np.sum(LIBRARIES[np][0].linalg.expm(a) ** 2)


def in_a_scan(loss, np, a):
    return LIBRARIES[np][1](lambda total, x: (total + loss(np, x + 1e-6 * total), None), 0.0, a)[0]


def special(name, np, x):
    arguments = (x, 1 + x) if name in ("betaln", "xlogy") else (x,)
    return np.sum(getattr(LIBRARIES[np][0].special, name)(*arguments))


def workloads():
    rng = numpy.random.default_rng(0)
    for loss in eigvalsh, logarithm, vectors, svdvals, polar, qr, expm:
        for n, count in STACKS.items():
            a = numpy.eye(n) + rng.normal(size=(count, n, n)) / (3 * n**0.5)
            yield f"{loss.__name__} {n} f8", loss, a
            yield f"{loss.__name__} {n} f4", loss, a.astype("f4")
            yield f"{loss.__name__} {n} scan", partial(in_a_scan, loss), a[:100]
    x = rng.uniform(0.01, 0.99, 100_000)
    for name in SPECIAL.split():
        for dtype in "f8", "f4":
            yield f"{name} {dtype}", partial(special, name), x.astype(dtype)


def seconds(run, x):
    return first_and_best(lambda x: jax.block_until_ready(run(x)), x, budget=0.08)


def main(pattern=""):
    print(f"{'':20}{'ms':>8}{'JAX ms':>8}{'ratio':>8}{'first s':>9}{'JAX s':>8}")
    for name, loss, x in workloads():
        if re.search(pattern, name):
            first, ours = seconds(ag.jit(ag.value_and_grad(partial(loss, numpy))), x)
            peer = jax.jit(jax.value_and_grad(partial(loss, jax.numpy)))
            their_first, theirs = seconds(peer, jax.device_put(x))
            figures = 1e3 * ours, 1e3 * theirs, ours / theirs, first, their_first
            print(f"{name:20}" + "".join(f"{figure:8.2f}" for figure in figures), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
