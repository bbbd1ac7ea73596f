"""Time and memory of sparse derivatives on a square grid, beside the same work done by hand.

    python benchmarks/sparse.py [side ...]

Each row has a process of its own. Memory is the growth of its peak resident size over the calls,
compilation and SuperLU's factors included. No two calls in a row get the same argument.
"""

import resource
import subprocess
import sys

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from timing import first_and_best

import algrad as ag
from algrad.scipy import sparse


def laplacian(n):
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(n, n))
    return scipy.sparse.kronsum(line, line, "csc")


def bratu(u):
    v = np.pad(u.reshape(2 * [round(u.size**0.5)]), 1)
    around = v[2:, 1:-1] + v[:-2, 1:-1] + v[1:-1, 2:] + v[1:-1, :-2]
    return (around - 4 * v[1:-1, 1:-1]).ravel() + np.exp(u)


def jacobian(n):
    A = laplacian(n).tocsr()
    return ag.jacobian(bratu, sparse=True), lambda u: scipy.sparse.diags_array(np.exp(u)) - A


def hessian(n):
    A = laplacian(n).tocsr()

    def by_hand(u):
        J = scipy.sparse.diags_array(np.exp(u)) - A
        return J.T @ J + scipy.sparse.diags_array(bratu(u) * np.exp(u))

    return ag.hessian(lambda u: np.sum(bratu(u) ** 2) / 2, sparse=True), by_hand


def product(n):
    A = laplacian(n).tocsr()
    return ag.grad(lambda u: np.sum(np.sin(A @ u))), lambda u: A.T @ np.cos(A @ u)


def _solving(n, solve):
    """The matrix is symmetric and the load is the weight, so by hand the adjoint needs no solve."""
    A, load = laplacian(n), np.ones(n * n)

    def state(u):
        return solve(A + sparse.diags_array(u), load)

    return ag.grad(lambda u: load @ state(u)), lambda u: -(state(u) ** 2)


def spsolve(n):
    return _solving(n, sparse.linalg.spsolve)


def cg(n):
    return _solving(n, lambda A, b: sparse.linalg.cg(A, b, rtol=1e-10)[0])


def eigsh(n):
    A, start = laplacian(n), np.ones(n * n)

    def lowest(u):
        return sparse.linalg.eigsh(A + sparse.diags_array(u / n**2), 1, sigma=0, v0=start)

    return ag.grad(lambda u: lowest(u)[0][0]), lambda u: (lowest(u)[1][:, 0] / n) ** 2


PROBLEMS = {f.__name__: f for f in (jacobian, hessian, product, spsolve, cg, eigsh)}


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def row(name, n):
    ours, by_hand = PROBLEMS[name](n)
    points = np.random.default_rng(0).uniform(0.5, 1, (2, n * n))
    ag.jit(np.sin)(points[0])  # so that loading LLVM is not counted
    compiled, before = ag.jit(ours), peak_megabytes()
    first, later = first_and_best(compiled, *points)
    memory = peak_megabytes() - before
    found, wanted = compiled(points[0]), by_hand(points[0])
    assert abs(found - wanted).max() < 1e-6 * abs(wanted).max()
    eager, manual = first_and_best(ours, *1.1 * points)[1], first_and_best(by_hand, *points)[1]
    times = first, later, eager, manual
    cells = " | ".join(f"{float(f'{1e3 * t:.2g}'):,g} ms" for t in times)
    print(f"| `{name}` | {n * n:,} | {cells} | {memory:.0f} MB |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] and sys.argv[1] in PROBLEMS:
        row(sys.argv[1], int(sys.argv[2]))
    else:
        print("| problem | unknowns | first call | `jit` | no `jit` | by hand | memory |")
        print("|---" * 7 + "|", flush=True)
        for name in PROBLEMS:
            for side in sys.argv[1:] or ["100", "317"]:
                subprocess.run([sys.executable, __file__, name, side], check=True)
