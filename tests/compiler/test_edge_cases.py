"""Every pass and lowering rule, on constants in place of variables and on axes of size zero."""

import itertools

import numpy as np
import pytest
from compiled import assert_compiles, assert_same

import algrad as ag
import algrad.numpy as anp
from algrad.algebra.trees import leaves_of


def updated(a, b, index):
    y = anp.zeros_like(a * b) + a
    y[index] += b[index]
    return y


def scattered(a, b):
    y, rows = anp.zeros_like(a * b) + a, np.arange(len(a))[::-1] // 2
    anp.add.at(y, rows, b)
    return y


def stepped(a, b):
    return ag.scan(lambda total, row: (total * 0.5 + row, total), anp.sum(a, 0), b)


# Each takes two arrays of one shape, with at least two axes.
FUNCTIONS = {
    "elementwise": lambda a, b: anp.where(a > 0, a * b, anp.exp(b)) + anp.abs(a) ** 1.5,
    "differences": lambda a, b: anp.diff(a) * anp.diff(b) + anp.sum(a[1:] - b[:-1]),
    "rolls": lambda a, b: anp.roll(a, 1, 0) * b + anp.roll(b, -2, -1),
    "pads": lambda a, b: anp.pad(a, 1) + anp.pad(b, 1, constant_values=2),
    "joins": lambda a, b: (anp.concatenate([a, b[..., :1]], -1), anp.stack([a, b], -1) ** 2),
    "columns": lambda a, b: (a[..., :1] * b, anp.sum(a * b, -1), anp.cumsum(a[..., 1:], -1)),
    "updates": lambda a, b: [updated(a, b, i) for i in (np.s_[1:], np.s_[..., :1], np.s_[::2])],
    "gathers": lambda a, b: (a[np.arange(len(a)) // 2] * b, a[np.zeros(0, int)], scattered(a, b)),
    "sums": lambda a, b: [anp.sum(a * b, axis) for axis in (None, 0, -1)],
    "extremes": lambda a, b: (anp.max(a, -1, initial=-9) + anp.min(b, initial=9), anp.any(a > b)),
    "products": lambda a, b: (anp.prod(a, -1), anp.prod(b, 0), anp.linalg.norm(a - b, axis=-1)),
    "scans": lambda a, b: anp.cumsum(a, 0) * anp.cumprod(b, -1),
    "layout": lambda a, b: (a.T * b.T).reshape(a.size)[::-1] + anp.ravel(b),
    "matmul": lambda a, b: (a @ b.mT, a.mT @ b),
    "stack by one": lambda a, b: (a @ anp.sum(b, (*range(b.ndim - 1),)), a @ anp.sum(b, 0).T),
    "solves": lambda a, b: anp.linalg.solve(a.mT @ a + np.eye(a.shape[-1]), b.mT),
    "factors": lambda a, b: [
        f(a.mT @ a + b.mT @ b + np.eye(a.shape[-1]))
        for f in (anp.linalg.cholesky, anp.linalg.inv, lambda m: anp.linalg.slogdet(m)[1])
    ],
    "scan": stepped,
    "cond": lambda a, b: ag.cond(anp.sum(a) > 0, lambda: a * b, lambda: a - b),
}


def with_gradients(f):
    """The results, and the gradients of a weighted sum of them, whose cotangents are constants."""

    def weighted(a, b):
        ys = [y for y in leaves_of(f(a, b)) if y.dtype.kind == "f"]
        return sum(anp.sum(y * np.cos(np.arange(y.size)).reshape(y.shape)) for y in ys)

    return lambda a, b: (f(a, b), ag.grad(weighted, (0, 1))(a, b))


def pair(shape):
    return np.random.default_rng(0).uniform(-1, 1, (2, *shape))


@pytest.mark.parametrize("shape", [(40, 64), (40, 3)], ids=["for pads", "for columns"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_either_argument_may_be_a_constant(name, shape):
    f, (a, b) = with_gradients(FUNCTIONS[name]), pair(shape)
    assert_compiles(lambda x, y: (f(x, b), f(a, y)), a, b, rtol=1e-9)


@pytest.mark.parametrize("shape", [(0, 3), (40, 0), (0, 2, 3), (3, 0, 2), (2, 40, 0)], ids=str)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_any_axis_may_be_empty(name, shape):
    assert_compiles(with_gradients(FUNCTIONS[name]), *pair(shape))


def test_products_with_any_size_of_zero():
    shapes = [(0, 2, 3), (2, 0, 3), (0, 1, 1, 3), (2, 3), (3,)]
    for left, right in itertools.product(shapes, [(3,), (3, 2), (3, 0), (1, 3, 2)]):
        a, b = np.ones(left), np.ones(right)
        assert_compiles(lambda a, b: (a @ b, b.T[..., :0] @ np.ones((0, 2))), a, b)


def test_a_gradient_with_respect_to_a_constant_inside_a_traced_function():
    def slopes(x):
        return ag.grad(lambda a, b: np.sum(a * b), (0, 1))(x, c)

    c, x = np.array([1.0, 2.0]), np.array([3.0, 4.0])
    assert_same(ag.jit(slopes)(x), (c, x))
    assert_same(ag.scan(lambda _, row: (0.0, slopes(row)), 0.0, x[None])[1], (c[None], x[None]))
