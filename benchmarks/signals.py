"""Time of gradients through filters and interpolators, beside SciPy's plain call and JAX.

    python benchmarks/signals.py [problem ...]

Each gradient is that of the sum of squares, in every argument. Times are the best of several calls.
"""

import importlib
import sys

import numpy as np
import scipy
from timing import first_and_best

import algrad as ag
import algrad.scipy

RNG = np.random.default_rng(0)
IMAGE, SERIES = RNG.normal(size=(512, 512)), RNG.normal(size=100_000)
KNOTS, AXIS = np.linspace(0, 1, 1000), np.linspace(0, 1, 512)
POINTS = RNG.uniform(size=(100_000, 2))
B, A = scipy.signal.butter(4, 0.2)


def convolve2d(sp, image, kernel):
    return sp.signal.convolve2d(image, kernel, "same")


def sampled(order):
    return lambda sp, image, at: sp.ndimage.map_coordinates(image, at, order=order)


# Each has a function of the library and the arguments, and whether JAX has that function.
PROBLEMS = {
    "convolve2d_3": (convolve2d, [IMAGE, RNG.normal(size=(3, 3))], True),
    "convolve2d_15": (convolve2d, [IMAGE, RNG.normal(size=(15, 15))], True),
    "fftconvolve": (lambda sp, x, k: sp.signal.fftconvolve(x, k), [IMAGE, IMAGE[:65, :65]], True),
    "gaussian_filter": (lambda sp, x: sp.ndimage.gaussian_filter(x, 2.0), [IMAGE], False),
    "map_coordinates_1": (sampled(1), [IMAGE, 511 * POINTS.T.copy()], True),
    "map_coordinates_3": (sampled(3), [IMAGE, 511 * POINTS.T.copy()], False),
    "lfilter": (lambda sp, b, a, x: sp.signal.lfilter(b, a, x), [B, A, SERIES], False),
    "solve_banded": (
        lambda sp, ab, b: sp.linalg.solve_banded((1, 1), ab, b),
        [np.array([[-1.0], [3.0], [-1.0]]) * np.ones(100_000), SERIES],
        False,
    ),
    "CubicSpline": (
        lambda sp, y, t: sp.interpolate.CubicSpline(KNOTS, y)(t),
        [SERIES[:1000], POINTS[:, 0].copy()],
        False,
    ),
    "RegularGridInterpolator": (
        lambda sp, y, at: sp.interpolate.RegularGridInterpolator((AXIS, AXIS), y)(at),
        [IMAGE, POINTS],
        True,
    ),
}


def times(f, args):
    """The milliseconds of the first call, and of the best of the later ones."""
    return [1e3 * t for t in first_and_best(lambda xs: f(*xs), args)]


def in_jax(f, args):
    import jax

    jax.config.update("jax_enable_x64", True)
    importlib.import_module("jax.scipy.interpolate")
    gradient = jax.jit(jax.grad(lambda *xs: (f(jax.scipy, *xs) ** 2).sum(), range(len(args))))
    return times(lambda *xs: jax.block_until_ready(gradient(*xs)), list(map(jax.device_put, args)))


def row(name):
    f, args, has_peer = PROBLEMS[name]
    gradient = ag.grad(lambda *xs: np.sum(f(algrad.scipy, *xs) ** 2), tuple(range(len(args))))
    plain, eager = times(lambda *xs: f(scipy, *xs), args)[1], times(gradient, args)[1]
    figures = [plain, eager, *times(ag.jit(gradient), args)]
    cells = [
        f"{float(f'{ms:.2g}'):g}" for ms in figures + ([in_jax(f, args)[1]] if has_peer else [])
    ]
    return f"| {name} | {' | '.join(cells)} |" + " |" * (not has_peer)


if __name__ == "__main__":
    print("| problem (ms) | SciPy, value only | no jit | first call | jit | JAX |")
    for name in sys.argv[1:] or PROBLEMS:
        print(row(name), flush=True)
