"""The interval algebra conforms, and its bounds hold: they are checked against 60 digits."""

import runpy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import algrad as ag

EXAMPLES = Path(__file__).parents[2] / "examples"
intervals = runpy.run_path(str(EXAMPLES / "intervals.py"))
Interval, Intervals, bounds = (intervals[n] for n in ("Interval", "Intervals", "gradient_bounds"))
precise_gradient = runpy.run_path(str(EXAMPLES / "precision.py"))["gradient"]

W = np.array([[0.3, -1.1, 0.7], [0.9, 0.2, -0.4]])
MODELS = [
    intervals["rosenbrock"],
    lambda x: np.sum(np.tanh(W @ x) ** 2),
    lambda x: np.log(np.sum(np.exp(x))) + np.sin(x[0] * x[1]) * np.cos(x[2]),
    lambda x: np.sum(np.maximum(x, 0.1) ** 3 + abs(x) / (2 + x**2)),
    lambda x: (
        np.sqrt(1 + x @ x) + np.sum(x[[0, 0, 2, 0]] * 0.1) + np.mean(np.where(x > 0, x, -x * x))
    ),
]


def test_it_conforms():
    needed = "add multiply divide exp log tanh maximum where sum matmul getitem setitem"
    covered = ag.check_algebra(Intervals(), decode=lambda x: x.low, operations=needed.split())
    assert "sinh" not in covered


@pytest.mark.parametrize("f", MODELS)
@settings(max_examples=12)
@given(
    corner=st.lists(st.floats(-3, 3), min_size=3, max_size=3).map(np.array),
    width=st.sampled_from([0, 1e-12, 0.1, 2]),
    along=st.lists(st.sampled_from([0, 0.3, 1]), min_size=3, max_size=3).map(np.array),
)
def test_the_true_gradient_is_within_the_bounds(f, corner, width, along):
    found = bounds(f, corner, corner + width)
    true = precise_gradient(f, corner + along * width, digits=60)
    assert all(float(a) <= y <= float(b) for a, y, b in zip(found.low, true, found.high))


@pytest.mark.parametrize("f", MODELS)
def test_the_bounds_at_a_point_are_tight(f):
    x = np.array([0.4, -1.2, 0.8])
    found = bounds(f, x, x)
    np.testing.assert_allclose([found.low, found.high], [ag.grad(f)(x)] * 2, rtol=1e-10)


def test_rounding_goes_outwards():
    g = Intervals()
    third, lost = g.divide(1, 3), g.sum(np.array([1e16, 1.0, -1e16]))
    assert Fraction(float(third.low)) < Fraction(1, 3) < Fraction(float(third.high))
    assert lost.low <= 1 <= lost.high
    assert int(g.constant(2**60 + 1).high) > 2**60


def test_a_pole_or_an_overflow_gives_no_false_bound():
    pole, huge = bounds(lambda x: 1 / x, -1, 1), bounds(lambda x: np.exp(x) - np.exp(x), 0, 1e3)
    assert pole.low == -np.inf and huge.low <= 0 <= huge.high


def test_a_branch_must_go_one_way():
    def f(x):
        return x * x if x > 0 else -x

    assert bounds(f, 1, 2).low == pytest.approx(2)
    with pytest.raises(ValueError, match="both ways"):
        bounds(f, -1, 1)


def test_what_it_lacks_is_named():
    with pytest.raises(NotImplementedError, match="Intervals has no operation sinh"):
        bounds(np.sinh, 0, 1)
    with pytest.raises(NotImplementedError, match="log2"):
        bounds(np.log2, 1, 2)


def test_the_script_rules_out_a_box(capsys):
    runpy.run_path(str(EXAMPLES / "intervals.py"), run_name="__main__")
    assert "box: True" in capsys.readouterr().out
