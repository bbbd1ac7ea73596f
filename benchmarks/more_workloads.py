"""Further workloads in the form of `workloads.py`, of kinds that it lacks."""

import numpy
from workloads import Workload, rng, unpack


def repeat(np, step, state, rows):
    """A Python loop, unless `np` brings a `scan`: that is how JAX would be given it."""
    if hasattr(np, "scan"):
        return np.scan(lambda state, row: (step(state, row), None), state, rows)[0]
    for row in rows:
        state = step(state, row)
    return state


def process(np, theta, x, y):
    """The negative log likelihood of a Gaussian process: a dense factorisation."""
    scaled = x * np.exp(-theta[2:])
    squares = np.sum((scaled[:, None, :] - scaled[None, :, :]) ** 2, axis=2)
    kernel = np.exp(theta[0] - 0.5 * squares) + np.exp(theta[1]) * np.eye(len(y))
    factor = np.linalg.cholesky(kernel)
    return 0.5 * np.sum(np.linalg.solve(factor, y) ** 2) + np.sum(np.log(np.diagonal(factor)))


def make_process(n=200, d=3):
    r = rng()
    return 0.1 * r.normal(size=d + 2), (r.normal(size=(n, d)), r.normal(size=n))


def kmeans(np, centres, x):
    distances = np.sum((x[:, None, :] - centres[None, :, :]) ** 2, axis=2)
    return np.sum(np.min(distances, axis=1))


def make_kmeans(n=5000, k=32, d=16):
    return rng().normal(size=(k, d)), (rng().uniform(-2, 2, size=(n, d)),)


def pairs(np, x, eye):
    """The Lennard-Jones and Coulomb energy of all pairs of particles."""
    r2 = np.sum((x[:, None, :] - x[None, :, :]) ** 2, axis=2) + eye
    inverse6 = r2**-3
    return np.sum((1.0 - eye) * (4.0 * (inverse6**2 - inverse6) + 1.0 / np.sqrt(r2)))


def make_pairs(side=7):
    grid = numpy.indices((side,) * 3).reshape(3, -1).T
    return 1.2 * grid + 0.05 * rng().normal(size=grid.shape), (numpy.eye(len(grid)),)


def bonds(np, x, first, second):
    """Springs between listed pairs."""
    return np.sum((np.sqrt(np.sum((x[first] - x[second]) ** 2, axis=1)) - 1.0) ** 2)


def make_bonds(n=5000, m=50_000):
    r = rng()
    first = r.integers(n, size=m)
    return r.normal(size=(n, 3)), (first, (first + r.integers(1, n, size=m)) % n)


def heat(np, u, target):
    """Twenty steps of reaction and diffusion on a periodic grid."""

    def step(u, _):
        around = np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1)
        return u + 0.1 * (around - 4.0 * u) + 0.01 * u * (1.0 - u)

    return np.mean((repeat(np, step, u, numpy.arange(20)) - target) ** 2)


def make_heat(n=128):
    return rng().uniform(size=(n, n)), (numpy.full((n, n), 0.5),)


def surface(np, u):
    """The area of a surface and its bending energy: stencils on slices."""
    dx, dy = u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]
    bend = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4.0 * u[1:-1, 1:-1]
    return np.sum(np.sqrt(1.0 + dx**2 + dy**2)) + 0.1 * np.sum(bend**2)


def make_surface(n=512):
    return rng().uniform(size=(n, n)), ()


def wave(np, speed, u):
    """Fifty steps of a string with fixed ends."""

    def step(state, _):
        (before, u), edge = state, np.zeros(1)
        bend = np.concatenate([edge, u[2:] - 2.0 * u[1:-1] + u[:-2], edge])
        return u, 2.0 * u - before + speed**2 * bend

    return np.sum(repeat(np, step, (u, u), numpy.arange(50))[1] ** 2)


def make_wave(n=4000):
    return rng().uniform(0.3, 0.6, n), (numpy.sin(numpy.linspace(0, 50, n)),)


def garch(np, theta, returns):
    """The likelihood of a GARCH(1, 1) model: a recurrence on scalars."""
    floor, shock, memory = theta[0], theta[1], theta[2]

    def step(state, r):
        variance = floor + shock * r**2 + memory * state[0]
        return variance, state[1] + np.log(variance) + r**2 / variance

    return repeat(np, step, (1.0, 0.0), returns)[1]


def make_garch(n=300):
    return numpy.array([0.1, 0.2, 0.7]), (rng().normal(size=n),)


def markov(np, theta, evidence):
    """The forward algorithm of a hidden Markov model: a recurrence on small matrices."""
    steps, belief = unpack(theta, (8, 8), (8,))

    def step(belief, row):
        joint = belief[:, None] + steps
        top = np.max(joint, axis=0)
        return row + top + np.log(np.sum(np.exp(joint - top), axis=0))

    return np.log(np.sum(np.exp(repeat(np, step, belief, evidence))))


def make_markov(n=40):
    return 0.3 * rng().normal(size=72), (rng().normal(size=(n, 8)) - 2,)


WORKLOADS = [
    Workload("process", process, make_process),
    Workload("kmeans", kmeans, make_kmeans),
    Workload("pairs", pairs, make_pairs),
    Workload("bonds", bonds, make_bonds),
    Workload("heat", heat, make_heat, long_loop=True),
    Workload("surface", surface, make_surface),
    Workload("wave", wave, make_wave, long_loop=True),
    Workload("garch", garch, make_garch, long_loop=True),
    Workload("markov", markov, make_markov, long_loop=True),
]
