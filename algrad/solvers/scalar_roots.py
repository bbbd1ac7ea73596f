"""Scalar root finders as loops that compile and vectorise.

They take SciPy's steps, so they find the same root in as many iterations. They only say whether
they succeeded: after a failure SciPy runs, and reports it in its own way.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from algrad.algebra.arraytype import FLOAT, INT, Data, dtype_of
from algrad.algebra.operation import Args
from algrad.algebra.protocols import Algebra
from algrad.control.while_loop import bind_while_loop
from algrad.solvers.linearised import Function

_GOING, _CONVERGED, _FAILED = np.int64(0), np.int64(1), np.int64(2)


class ScalarRoot(NamedTuple):
    root: Data
    iterations: Data
    function_calls: Data
    converged: Data


def _iterate(
    g: Algebra, step: Callable[..., Args], status: Data, state: Args, maxiter: Data
) -> tuple[Data, Data, list[Data]]:
    """Repeat `status, *state = step(g, *state)`. Gives the count, the success and the state."""

    def test(h: Algebra, count: Data, status: Data, *_: Data) -> Args:
        return [(status == _GOING) & (count < maxiter)]

    def body(h: Algebra, count: Data, _: Data, *state: Data) -> Args:
        status, *following = step(h, *state)
        return count + 1, status, *(h.astype(y, dtype_of(x)) for y, x in zip(following, state))

    first = [np.int64(0), g.astype(status, INT), *(g.astype(x, FLOAT) for x in state)]
    count, status, *state = bind_while_loop(g, test, body, first)
    return count, status == _CONVERGED, state


def _status(g: Algebra, converged: Data, failed: Data) -> Data:
    return g.where(failed, _FAILED, g.where(converged, _CONVERGED, _GOING))


def _over(g: Algebra, a: Data, b: Data) -> Data:
    """`a / b`, for a result that is not used where `b` is zero. It is quietly NaN there."""
    return a / g.where(b == 0, np.nan, b)


def _either(g: Algebra, test: Data, xs: Args, ys: Args) -> list[Data]:
    return [g.where(test, x, y) for x, y in zip(xs, ys)]


def _is_close(a: Data, b: Data, tol: Data, rtol: Data) -> Data:
    return (abs(a - b) <= tol + rtol * abs(b)) & (abs(b) < np.inf)


def newton(
    g: Algebra,
    f: Function,
    fprime: Function,
    fprime2: Function | None,
    x0: Data,
    tol: Data,
    rtol: Data,
    maxiter: Data,
) -> ScalarRoot:
    """Newton's method, or with a second derivative, Halley's."""

    def step(h: Algebra, x: Data, _: Data) -> Args:
        y, slope = f(x), fprime(x)
        change = _over(h, y, slope)
        if fprime2:
            adjustment = _over(h, change * fprime2(x), slope) / 2
            change = change / h.where(abs(adjustment) < 1, 1 - adjustment, 1)
        following = h.where(y == 0, x, x - change)
        failed = following != following
        return _status(h, _is_close(following, x, tol, rtol), failed), following, y

    count, converged, (x, y) = _iterate(g, step, _status(g, False, tol <= 0), [x0, 1.0], maxiter)
    iterations = count - g.astype(y == 0, INT)  # SciPy stops at an exact zero, without a step
    return ScalarRoot(x, iterations, count + iterations * (2 if fprime2 else 1), converged)


def secant(
    g: Algebra, f: Function, x0: Data, x1: Data, tol: Data, rtol: Data, maxiter: Data
) -> ScalarRoot:
    """The secant method. Without `x1`, the second point is beside the first."""
    if x1 is None:
        x1 = x0 * (1 + 1e-4)
        x1 = x1 + g.where(x1 >= 0, 1e-4, -1e-4)

    def advance(h: Algebra, a: Data, fa: Data, b: Data, fb: Data) -> Args:
        near, far, ratio = _either(
            h, abs(fb) > abs(fa), [a, b, _over(h, fa, fb)], [b, a, _over(h, fb, fa)]
        )
        x = _over(h, near - ratio * far, 1 - ratio)
        return _status(h, _is_close(x, b, tol, rtol), x != x), b, fb, x

    f0, f1 = f(x0), f(x1)
    status, *state = advance(g, *_either(g, abs(f1) < abs(f0), [x1, f1, x0, f0], [x0, f0, x1, f1]))
    status = g.where((tol <= 0) | (maxiter < 1), _FAILED, status)
    count, converged, state = _iterate(
        g, lambda h, a, fa, b: advance(h, a, fa, b, f(b)), status, state, maxiter - 1
    )
    return ScalarRoot(state[-1], count + 1, count + 2, converged)


def _bracketed(g: Algebra, fa: Data, fb: Data, xtol: Data, rtol: Data) -> Data:
    """The status before the first step. A root at an end of the bracket is left to SciPy."""
    straddles = ((fa < 0) & (fb > 0)) | ((fa > 0) & (fb < 0))
    is_sound = straddles & (xtol > 0) & (rtol >= 4 * np.finfo(float).eps)
    return g.where(is_sound, _GOING, _FAILED)


def bisect(
    g: Algebra, f: Function, a: Data, b: Data, xtol: Data, rtol: Data, maxiter: Data
) -> ScalarRoot:
    """Halves the bracket until it is narrow enough."""
    fa = f(a)

    def step(h: Algebra, left: Data, width: Data, _: Data) -> Args:
        middle = left + width / 2
        y = f(middle)
        status = _status(h, (y == 0) | (abs(width / 2) < xtol + rtol * abs(middle)), y != y)
        return status, h.where((y < 0) == (fa < 0), middle, left), width / 2, middle

    status = _bracketed(g, fa, f(b), xtol, rtol)
    count, converged, state = _iterate(g, step, status, [a, b - a, a], maxiter)
    return ScalarRoot(state[-1], count, count + 2, converged)


def brent(
    g: Algebra, f: Function, a: Data, b: Data, xtol: Data, rtol: Data, maxiter: Data
) -> ScalarRoot:
    """Brent's method: interpolation while it gains fast enough, and otherwise bisection.

    `x` is the best point, `w` the one before it, and `c` the other end of the bracket. `last` and
    `earlier` are the two latest steps.
    """

    def arrange(h: Algebra, x: Data, fx: Data, w: Data, fw: Data, *rest: Data) -> Args:
        c, fc, *steps = _either(h, (fx < 0) != (fw < 0), [w, fw, x - w, x - w], rest)
        points = _either(h, abs(fc) < abs(fx), [c, fc, x, fx, x, fx], [x, fx, w, fw, c, fc])
        best, f_best, *_, other, _ = points
        is_narrow = abs(other - best) / 2 < (xtol + rtol * abs(best)) / 2
        return _status(h, (f_best == 0) | is_narrow, fx != fx), *points, *steps

    def step(h: Algebra, *state: Data) -> Args:
        x, fx, w, fw, c, fc, earlier, last = state
        least, half = (xtol + rtol * abs(x)) / 2, (c - x) / 2
        to_w, to_c = _over(h, fw - fx, w - x), _over(h, fc - fx, c - x)
        quadratic = _over(h, -fx * (fc * to_c - fw * to_w), to_c * to_w * (fc - fw))
        trial = h.where(w == c, _over(h, -fx * (x - w), fx - fw), quadratic)
        gains = 2 * abs(trial) < h.minimum(abs(earlier), 3 * abs(half) - least)
        gains = gains & (abs(earlier) > least) & (abs(fx) < abs(fw))
        earlier, last = _either(h, gains, [last, trial], [half, half])
        following = x + h.where(abs(last) > least, last, h.where(half > 0, least, -least))
        return arrange(h, following, f(following), x, fx, c, fc, earlier, last)

    fa, fb = f(a), f(b)
    status, *state = arrange(g, b, fb, a, fa, a, fa, 0.0, 0.0)
    status = g.maximum(
        g.maximum(status, _bracketed(g, fa, fb, xtol, rtol)), _FAILED * (maxiter < 1)
    )
    count, converged, state = _iterate(g, step, status, state, maxiter - 1)
    return ScalarRoot(state[0], count + 1, count + 2, converged)
