"""`value * other` goes to `other.__rmul__` where the plain call's operand would send it."""

from fractions import Fraction

import numpy as np
import pytest

import algrad as ag


class Scaled:
    def __init__(self, k=1.0):
        self.k = k

    def __rmul__(self, k):
        return Scaled(2 * k)

    __radd__ = __rsub__ = __rtruediv__ = __rpow__ = __rmul__


class Pair(Scaled):
    """NumPy makes an array of it, and Python's numbers do not."""

    def __len__(self):
        return 2

    def __array__(self, dtype=None, copy=None):
        return np.array([3.0, 4.0])

    def to_numpy(self):
        return self.__array__()


class Withdrawn(Pair):
    __array_ufunc__ = None


class Preferred(Pair):
    __array_priority__ = 10


def total(y):
    return np.sum(getattr(y, "k", y))


@pytest.mark.parametrize("other", [Pair(), Withdrawn(), Preferred()], ids=type)
@pytest.mark.parametrize("x", [1.5, np.float64(1.5), np.array([1.0, 2.0])], ids=type)
def test_a_product_is_that_of_the_plain_call(x, other):
    def f(x):
        y = x * 1
        y *= other
        return total(x * other) + total(y)

    if isinstance(x, np.ndarray) and type(other) is not Pair:
        f = lambda x: total(x * other)  # noqa: E731  (NumPy's own `*=` does not defer)
    assert ag.value_and_grad(f)(x)[0] == ag.jit(f)(x) == f(x)


def test_each_operator_keeps_its_derivative():
    def f(x):
        s = Scaled()
        return (x + s).k + (x - s).k + (x / s).k + (x**s).k + (np.sin(x) * s).k

    assert ag.grad(f)(0.0) == ag.jit(ag.grad(f))(0.0) == 10


def test_another_kind_of_number_is_still_computed_with():
    assert ag.grad(lambda x: x * Fraction(1, 2))(1.0) == 0.5
