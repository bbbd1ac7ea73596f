"""What shape rules demand of sizes, under the default environment, and the search for integers."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from algrad.errors import ShapeError
from algrad.shapes import constraints as c
from algrad.shapes.conditions import Condition, solve
from algrad.shapes.sizes import Size, evaluate, minimum
from algrad.shapes.specs import parse_conditions

n, m = Size.named("n"), Size.named("m")
WHY = "{a} is not {b}"


@pytest.mark.parametrize(
    ("a", "b"),
    [(2, 3), (n, m), (n, n + 1), (2 * n, n), (n, 4 * m), (n // 2, m), (minimum(n, 9), m)],
    ids=str,
)
def test_what_cannot_work_raises(a, b):
    for rule in (c.unify, c.broadcast_size):
        with pytest.raises(ShapeError, match="is not"):
            rule(a, b, WHY)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (n, 4 * (n // 4)),
        (n, m * (n // m)),
        (n, minimum(n, 16)),
        (n, minimum(n, m)),
        (784, n * m),
        (9216, 64 * ((n - 4) // 2) * ((m - 4) // 2)),
        (n, n // 2 + (n + 1) // 2),
    ],
    ids=str,
)
def test_what_works_at_some_sizes_is_accepted(a, b):
    assert c.unify(a, b, WHY) == c.broadcast_size(b, a, WHY) == a


def test_division_and_order():
    assert c.divide_exactly(n * m * 6, n * 4, WHY) == 3 * m // 2
    assert (c.smaller(n, n + m), c.larger(n, 1), c.broadcast_size(1, n, WHY)) == (n, n, n)
    c.at_most(n, 16, WHY)
    for mistake in (
        lambda: c.divide_exactly(2 * n + 1, 2, WHY),
        lambda: c.divide_exactly(n, 0, WHY),
        lambda: c.at_most(n + 1, n, WHY),
        lambda: c.unify(c.unknown_length(n), n, WHY),
    ):
        with pytest.raises(ShapeError):
            mistake()


bounds = st.none() | st.integers(-6, 6) | st.sampled_from([n, n - 2, n // 2, -(n // 3), n + 1, m])


@settings(max_examples=400)
@given(bounds, bounds, st.sampled_from([None, 1, 2, 3, -1, -2]), st.integers(14, 30))
def test_slices_take_what_python_takes(start, stop, step, length):
    values = {"n": length, "m": 7}
    real = slice(*(x if x is None else evaluate(x, values) for x in (start, stop)), step)
    want = list(range(length))[real]
    for s, size in ((slice(start, stop, step), n), (real, length)):
        first, stride, count = (evaluate(x, values) for x in c.slice_bounds(s, size))
        # A negative count is a presumption that failed, which `ag.check` would have recorded.
        assert [first + stride * i for i in range(count)] == want


@pytest.mark.parametrize(
    "text",
    ["n*m == 784, n > 1, m > n", "n % 1000 == 999", "n % m == 0, m > 40, n > m", "n == 123456789"],
)
def test_solutions_meet_their_conditions(text):
    values = solve(parse_conditions(text))
    assert all(eval(text + ",", {}, values))


def test_conditions_print_simply():
    assert str(Condition(m * n, "==", m * minimum(n, 16))) == "n <= 16"
    assert str(Condition(n // 2, "==", n - n // 2).negated()) == "n % 2 != 0"
    assert solve(parse_conditions("n % 2 == 0, n % 4 == 1")) is None
