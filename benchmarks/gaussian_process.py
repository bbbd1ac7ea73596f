"""Times the value and gradient of a Gaussian process's likelihood, beside JAX and PyTorch.

Run `python benchmarks/gaussian_process.py [library] [n ...]`. Each library gets a process of its
own, so that no idle thread of one competes with another.
"""

import subprocess
import sys
import timeit
from types import SimpleNamespace

import numpy

LIBRARIES = "algrad", "algrad.jit", "jax.jit", "torch"


def covariance(np, theta, distances, identity):
    return np.exp(theta[0] - distances * np.exp(theta[1])) + np.exp(theta[2]) * identity


def by_cholesky(np, linalg, theta, distances, identity, y):
    low = np.linalg.cholesky(covariance(np, theta, distances, identity))
    return y @ linalg.cho_solve((low, True), y) / 2 + np.sum(np.log(np.diagonal(low)))


def by_solve(np, linalg, theta, distances, identity, y):
    k = covariance(np, theta, distances, identity)
    return (y @ np.linalg.solve(k, y) + np.linalg.slogdet(k)[1]) / 2


def problem(n):
    rng = numpy.random.default_rng(0)
    x = rng.uniform(size=(n, 3))
    distances = numpy.sum((x[:, None] - x) ** 2, -1)
    return numpy.array([0.1, 0.5, -2.0]), distances, numpy.eye(n), rng.normal(size=n)


def prepared(library, loss, args):
    """A function of no arguments that gives the gradient, computing the value too."""
    if library == "torch":
        import torch

        linalg = SimpleNamespace(
            cho_solve=lambda c, y: torch.cholesky_solve(y[:, None], c[0])[:, 0]
        )
        theta, *data = map(torch.tensor, args)
        theta.requires_grad_()
        return lambda: torch.autograd.grad(loss(torch, linalg, theta, *data), theta)[0].numpy()
    if library == "jax.jit":
        import jax

        jax.config.update("jax_enable_x64", True)
        f = jax.jit(jax.value_and_grad(lambda *xs: loss(jax.numpy, jax.scipy.linalg, *xs)))
        args = jax.device_put(args)
        return lambda: numpy.asarray(f(*args)[1])
    import algrad as ag

    f = ag.value_and_grad(lambda *xs: loss(numpy, ag.scipy.linalg, *xs))
    f = ag.jit(f) if library == "algrad.jit" else f
    return lambda: f(*args)[1]


def measure(library, sizes):
    for loss in by_cholesky, by_solve:
        cells = []
        for n in sizes:
            run = prepared(library, loss, problem(n))
            gradient, number = run(), max(1, 4000 // n // max(1, n // 100))
            best = min(timeit.repeat(run, number=number, repeat=7)) / number
            cells.append(f"n={n}: {best * 1e3:8.3f} ms ({gradient.sum():.6g})")
        print(f"{library:11}{loss.__name__:12}", *cells, sep="  ", flush=True)


if __name__ == "__main__":
    sizes = [word for word in sys.argv[1:] if word.isdigit()] or ["30", "300", "1000"]
    named = [word for word in sys.argv[1:] if word in LIBRARIES]
    if len(named) == 1:
        measure(named[0], list(map(int, sizes)))
    else:
        for library in named or LIBRARIES:
            subprocess.run([sys.executable, __file__, library, *sizes], check=True)
