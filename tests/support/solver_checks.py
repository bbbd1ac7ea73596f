"""Holds a function that calls a solver against SciPy's own results, and differences of them."""

import numpy as np
import scipy.integrate
import scipy.optimize
from numpy.testing import assert_allclose
from sparse_checks import differences

import algrad as ag
import algrad.scipy


def close(got, want, tolerance):
    assert_allclose(got, want, 0, tolerance * max(np.max(np.abs(want)), 1e-2), strict=True)


def assert_slope(f, x, tolerance=1e-6, exact=None):
    """The value and the gradient of `f(scipy, x)`. `exact` stands in for a solver that is rough."""
    value, gradient = ag.value_and_grad(lambda x: f(algrad.scipy, x))(x)
    close(value, np.float64(f(scipy, x)), 1e-12)
    close(gradient, differences(exact or (lambda x: f(scipy, x)), x), tolerance)
    return gradient


def assert_in_every_way(f, x, tolerance=1e-6, exact=None):
    """Also forward mode, second order, `vmap`, `jit` and a dry run."""

    def ours(x):
        return f(algrad.scipy, x)

    theirs, gradient = exact or (lambda x: f(scipy, x)), assert_slope(f, x, tolerance, exact)
    close(ag.jacobian(ours, mode="forward")(x), gradient, tolerance)
    hessian = ag.hessian(ours)(x)
    close(hessian, differences(lambda x: differences(theirs, x, 1e-2), x, 1e-2), 100 * tolerance)
    close(ag.jacobian(ag.grad(ours), mode="reverse")(x), hessian, tolerance)
    points = np.outer([1, 1.05], x)
    gradients = np.array([gradient, differences(theirs, points[1])])
    close(ag.vmap(ag.grad(ours))(points), gradients, tolerance)
    close(ag.grad(lambda xs: ag.vmap(ours)(xs).sum())(points), gradients, tolerance)
    close(np.array(list(map(ag.jit(ag.grad(ours)), points))), gradients, tolerance)
    report = ag.check(ag.grad(ours), x)
    assert report.complete and report.output.shape == x.shape, report
