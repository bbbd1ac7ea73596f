"""Holds a function of sparse matrices against SciPy's own results, and differences of them."""

import warnings

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import algrad as ag
import algrad.scipy.sparse

FORMATS = "bsr", "coo", "csc", "csr", "dia", "dok", "lil"
CLASSES = [f"{format}_{kind}" for format in FORMATS for kind in ("array", "matrix")]


def dense(y):
    return y.toarray() if hasattr(y, "toarray") else getattr(y, "A", y)


def differences(f, x, h=1e-3):
    steps = h * np.eye(len(x))
    slopes = [8 * (f(x + e) - f(x - e)) - f(x + 2 * e) + f(x - 2 * e) for e in steps]
    return np.stack(slopes, -1) / (12 * h)


def both(f):
    """`f(sparse, x)` as a function of `x`: with algrad's module, and with SciPy's."""

    def theirs(x):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", scipy.sparse.SparseEfficiencyWarning)
            return f(scipy.sparse, x.copy())  # SciPy sorts the entries in place

    return lambda x: f(algrad.scipy.sparse, x), theirs


def assert_like_scipy(f, x):
    """The class, dtype and contents of the result under a trace, and its Jacobian."""
    ours, theirs = both(f)
    want = theirs(x)

    def traced(x):
        y = ours(x)
        if scipy.sparse.issparse(want):
            # The two formats for assembly come and go irregularly in SciPy's arithmetic.
            name = type(want).__name__
            if {want.format, y.format} in ({"lil", "csr"}, {"dok", "csr"}):
                name = name.replace(want.format, y.format)
            assert isinstance(y, getattr(algrad.scipy.sparse, name)), y
        else:
            assert hasattr(y, "A") == isinstance(want, np.matrix)
        return dense(y)

    report = ag.check(traced, x)
    assert report.complete and report.ok, report
    assert_allclose(ag.vjp(traced, x)[0], dense(want), 1e-12, 1e-14, strict=True)
    expected = differences(lambda x: np.asarray(dense(theirs(x))), x)
    assert_allclose(ag.jacobian(traced)(x), expected, 1e-6, 1e-8)


def assert_in_every_way(f, x, tolerance=1e-6, compiles=True):
    """A scalar function: its value, both modes, second order, `vmap`, `jit` and a dry run."""
    ours, theirs = both(f)

    def close(got, want, factor=1):
        assert_allclose(got, want, 0, factor * tolerance * np.max(np.abs(want)))

    value, gradient = ag.value_and_grad(ours)(x)
    close(value, theirs(x))
    close(gradient, differences(theirs, x))
    close(ag.jacobian(ours, mode="forward")(x), gradient)
    hessian = differences(ag.grad(ours), x)
    close(ag.hessian(ours)(x), hessian, 100)
    close(ag.jacobian(ag.grad(ours), mode="reverse")(x), hessian, 100)
    points = np.outer([1, 1.05], x)
    gradients = [gradient, differences(theirs, points[1])]
    close(ag.vmap(ag.grad(ours))(points), gradients)
    close(ag.grad(lambda xs: ag.vmap(ours)(xs).sum())(points), gradients)
    if compiles:
        close(list(map(ag.jit(ag.grad(ours)), points)), gradients)
    assert ag.check(ag.grad(ours), x).output.shape == x.shape
