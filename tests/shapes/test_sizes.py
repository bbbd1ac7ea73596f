"""Arithmetic on named sizes agrees with arithmetic on integers."""

import math
import operator
import pickle

import numpy as np
import pytest
import sympy
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from algrad.errors import NeedsDataError
from algrad.shapes.quantities import Quantity
from algrad.shapes.sizes import Size, evaluate, maximum, minimum, substitute

n, m = Size.named("n"), Size.named("m")
OPERATORS = {
    "+": (operator.add,) * 2,
    "-": (operator.sub,) * 2,
    "*": (operator.mul,) * 2,
    "//": (operator.floordiv,) * 2,
    "%": (operator.mod,) * 2,
    "min": (minimum, min),
    "max": (maximum, max),
}
trees = st.recursive(
    st.sampled_from("nmk") | st.integers(-4, 9),
    lambda inner: st.tuples(st.sampled_from(sorted(OPERATORS)), inner, inner),
    max_leaves=7,
)
points = st.fixed_dictionaries({name: st.integers(1, 12) for name in "nmk"})


def build(tree, values=None):
    if isinstance(tree, tuple):
        sign, a, b = tree
        return OPERATORS[sign][values is not None](build(a, values), build(b, values))
    return tree if isinstance(tree, int) else values[tree] if values else Size.named(tree)


@settings(max_examples=600)
@given(trees, points)
def test_sizes_compute_what_integers_do(tree, values):
    try:
        want = build(tree, values)
    except ZeroDivisionError:
        assume(False)
    size = build(tree)
    assert evaluate(size, values) == substitute(size, values) == eval(str(size), {}, values) == want
    if isinstance(size, Size):
        assert want >= 0 or not size.is_nonnegative()
        assert pickle.loads(pickle.dumps(size)).evaluate(values) == want


def test_equal_sizes_are_equal_and_hash_alike():
    pairs = [
        ((n + m) * (n - m), n**2 - m**2),
        (n // 2 // 3, n // 6),
        ((2 * n + 1) // 4, n // 2),
        ((n - 2) * m // (4 * (n - 2)), m // 4),
        (n - maximum(n - 3, 0), minimum(3, n)),
    ]
    for a, b in pairs:
        assert a == b and hash(a) == hash(b)
    assert n != m and n != 1 and type(n - n) is int and 4 * n % 2 == 0


def test_sizes_print_as_people_write_them():
    sizes = [(n - 1) // 2, (n - 2) * (m - 2), maximum(n, m), 4 * (n // 4), n * m + 1]
    assert list(map(str, sizes)) == ["(n-1)//2", "(m-2)*(n-2)", "max(n,m)", "4*(n//4)", "m*n+1"]


def test_comparisons_answer_only_when_certain():
    assert n >= 1 and n < n + m and n // 2 <= n and n > 0.5 and n and not n * m < n
    for question in (lambda: n < m, lambda: bool(n - 1), lambda: range(n), lambda: math.sqrt(n)):
        with pytest.raises(NeedsDataError):
            question()


def test_real_arithmetic_gives_quantities_typed_as_numpy_would():
    for f in (lambda n: 1 / n, lambda n: n * 0.5, lambda n: n**-0.5, lambda n: n**-1, np.sqrt):
        got, want = f(n), f(9)
        assert isinstance(got, Quantity) and got.dtype == np.float64
        assert got.weak == (type(want) is float)
        assert got.evaluate({"n": 9}) == pytest.approx(want)
        assert float(got.to_sympy().subs(n.to_sympy(), 9)) == pytest.approx(want)
    assert (np.float32(2) * n).dtype == np.float32
    assert np.prod((n, m, 2)) == np.int64(2) * n * m and math.ceil(n / 2) == (n + 1) // 2


def test_to_sympy():
    symbol = sympy.Symbol("n", integer=True, positive=True)
    assert (3 * n**2 + n // 2).to_sympy() == 3 * symbol**2 + sympy.floor(symbol / 2)


def test_a_floor_of_a_product_with_a_floor():
    a, b = Size.named("a"), Size.named("b")
    assert ((b + 1) * (a // 3) // 2).evaluate({"a": 30, "b": 5}) == 30
