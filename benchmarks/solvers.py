"""Race derivatives through solvers against diffrax, CasADi, optimistix and asdex.

    python benchmarks/solvers.py [PROBLEM ...]

Each peer has its own solver, at the same tolerances. Run nothing else meanwhile. `sparse.py` has
the sparse problems at larger sizes.
"""

import sys

import asdex
import casadi
import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import optimistix
import scipy.sparse
import scipy.sparse.linalg
from sparse import bratu, laplacian
from timing import race, seconds

import algrad as ag
import algrad.scipy
from algrad.scipy.integrate import solve_ivp
from algrad.scipy.optimize import newton

jax.config.update("jax_enable_x64", True)


def in_jax(f):
    compiled = jax.jit(f)
    return lambda x: np.asarray(compiled(x))


def ode_gradients(rates, p, y0, times, method, solver, rtol, atol):
    """The gradient in `p` of the sum of the squared states at `times`."""

    def ours(p):
        path = solve_ivp(rates, (0, times[-1]), y0, method, times, args=(p,), rtol=rtol, atol=atol)
        return np.sum(path.y**2)

    def with_diffrax(adjoint):
        term = diffrax.ODETerm(lambda *args: jnp.array(rates(*args)))
        options = {
            "saveat": diffrax.SaveAt(ts=times),
            "stepsize_controller": diffrax.PIDController(rtol, atol),
            "adjoint": adjoint,
        }
        problem = term, solver, 0, times[-1], None, jnp.array(y0)
        return lambda p: jnp.sum(diffrax.diffeqsolve(*problem, p, **options).ys ** 2)

    y, q = casadi.SX.sym("y", len(y0)), casadi.SX.sym("q", len(p))
    system = {"x": y, "p": q, "ode": casadi.vertcat(*rates(0, y, q))}
    tolerances, given = {"reltol": rtol, "abstol": atol}, casadi.MX.sym("p", len(p))
    cvodes = casadi.integrator("cvodes", "cvodes", system, 0, list(times), tolerances)
    loss = casadi.sumsqr(cvodes(x0=y0, p=given)["xf"])
    slope = casadi.Function("slope", [given], [casadi.gradient(loss, given)])
    return p, {
        "algrad": ag.jit(ag.grad(ours)),
        "diffrax, reverse": in_jax(jax.grad(with_diffrax(diffrax.RecursiveCheckpointAdjoint()))),
        "diffrax, forward": in_jax(jax.jacfwd(with_diffrax(diffrax.ForwardMode()))),
        "CasADi": lambda p: slope(p).full().ravel(),
    }


def predation():
    def rates(t, y, p):
        meetings = y[0] * y[1]
        return [p[0] * y[0] - p[1] * meetings, p[3] * meetings - p[2] * y[1]]

    p, times = np.array([1.1, 0.4, 0.4, 0.1]), np.linspace(0.5, 30, 60)
    return ode_gradients(rates, p, [10.0, 5.0], times, "RK45", diffrax.Dopri5(), 1e-8, 1e-8)


def robertson():
    def rates(t, y, p):
        first, second, third = 0.04 * p[0] * y[0], 1e4 * p[1] * y[1] * y[2], 3e7 * p[2] * y[1] ** 2
        return [second - first, first - second - third, third]

    y0, times = [1.0, 0.0, 0.0], np.logspace(-4, 5, 40)
    return ode_gradients(rates, np.ones(3), y0, times, "Radau", diffrax.Kvaerno5(), 1e-6, 1e-10)


def network(batch=64, n=32, width=256):
    """A neural ODE with 16,384 parameters, from a batch of starts under `vmap`."""
    rng = np.random.default_rng(0)
    starts, weights = rng.normal(size=(batch, n)), rng.normal(size=(2, width, n)) / 12

    def ours(w, y0):
        path = solve_ivp(lambda t, y: np.tanh(w[0] @ y) @ w[1], (0, 5), y0, rtol=1e-6, atol=1e-6)
        return np.sum(path.y[:, -1] ** 2)

    def theirs(w, y0):
        term = diffrax.ODETerm(lambda t, y, _: jnp.tanh(w[0] @ y) @ w[1])
        control = {"stepsize_controller": diffrax.PIDController(1e-6, 1e-6)}
        return jnp.sum(
            diffrax.diffeqsolve(term, diffrax.Dopri5(), 0, 5, None, y0, **control).ys ** 2
        )

    return weights, {
        "algrad": ag.jit(ag.grad(lambda w: ag.vmap(ours, (None, 0))(w, starts).sum())),
        "diffrax": in_jax(jax.grad(lambda w: jax.vmap(theirs, (None, 0))(w, starts).sum())),
    }


def roots():
    """10,000 solutions of Kepler's equation, and the derivative of their sum."""
    means = np.linspace(0.1, 3, 10_000)

    def ours(e, m):
        return newton(lambda x: x - e * np.sin(x) - m, m, lambda x: 1 - e * np.cos(x))

    def theirs(e, m):
        method = optimistix.Newton(1.5e-8, 1.5e-8)
        return optimistix.root_find(lambda x, _: x - e * jnp.sin(x) - m, method, m).value

    return 0.6, {
        "algrad": ag.jit(ag.grad(lambda e: ag.vmap(ours, (None, 0))(e, means).sum())),
        "optimistix": in_jax(jax.grad(lambda e: jax.vmap(theirs, (None, 0))(e, means).sum())),
    }


def jacobian(n=100):
    """The sparse Jacobian of Bratu's equation on a square grid."""

    def in_jnp(u):
        v = jnp.pad(u.reshape(n, n), 1)
        around = v[2:, 1:-1] + v[:-2, 1:-1] + v[1:-1, 2:] + v[1:-1, :-2]
        return (around - 4 * v[1:-1, 1:-1]).ravel() + jnp.exp(u)

    start, u = np.linspace(0, 1, n * n), casadi.MX.sym("u", n * n)
    residual = casadi.exp(u) - casadi.DM(scipy.sparse.csc_matrix(laplacian(n))) @ u
    entries, resident = casadi.Function("J", [u], [casadi.jacobian(residual, u)]), casadi.DM(start)
    coloured = jax.jit(asdex.jacobian(in_jnp, start))
    return start, {
        "algrad": ag.jit(ag.jacobian(bratu, sparse=True)),
        "CasADi": lambda _: entries(resident),
        "asdex": lambda u: np.asarray(coloured(u).data),
    }


def spsolve(n=60):
    """The gradient of the power in a grid of conductors. By hand, the adjoint needs no solve."""
    node = np.arange(n * n).reshape(n, n)
    a, b = np.append(node[1:], node[:, 1:]), np.append(node[:-1], node[:, :-1])
    where, load = (np.r_[a, b, a, b], np.r_[a, b, b, a]), np.ones(n * n - 1)

    def potential(x, sparse):
        k = x**3
        matrix = sparse.coo_array((np.concatenate([k, k, -k, -k]), where)).tocsc()
        return sparse.linalg.spsolve(matrix[1:, 1:], load)

    def by_hand(x):
        u = np.append(0, potential(x, scipy.sparse))
        return -3 * (x * (u[a] - u[b])) ** 2

    ours = ag.jit(ag.grad(lambda x: load @ potential(x, algrad.scipy.sparse)))
    return np.linspace(0.5, 1, len(a)), {"algrad": ours, "by hand": by_hand}


PROBLEMS = {f.__name__: f for f in (predation, robertson, network, roots, jacobian, spsolve)}


def numbers(y):
    """An answer as a vector. Each library orders a sparse matrix in its own way."""
    if isinstance(y, casadi.DM):
        return np.sort(y.nonzeros())
    return np.sort(y.data if scipy.sparse.issparse(y) else np.ravel(y))


def row(name):
    x, runs = PROBLEMS[name]()
    first = {who: seconds(run, x) for who, run in runs.items()}
    found = numbers(runs["algrad"](x))
    for who, run in runs.items():
        assert np.max(abs(numbers(run(x)) - found)) < 1e-3 * np.max(abs(found)), who
    best = race(runs, x)
    ours = best.pop("algrad")
    peers = "; ".join(f"{who} {1e3 * t:.3g} ({first[who]:.1f} s)" for who, t in best.items())
    cells = f"{1e3 * ours:.3g} ({first['algrad']:.1f} s)", peers
    print(f"| {name} | {' | '.join(cells)} | {ours / min(best.values()):.2f} |", flush=True)


if __name__ == "__main__":
    print("| problem | algrad, ms (first call) | peers | of the best peer |\n|---|---|---|--:|")
    for name in sys.argv[1:] or PROBLEMS:
        row(name)
