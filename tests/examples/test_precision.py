"""The mpmath algebra conforms, and gives digits that floats cannot."""

import runpy
from pathlib import Path

import mpmath
import numpy as np
import pytest

import algrad as ag

SCRIPT = str(Path(__file__).parents[2] / "examples/precision.py")
example = runpy.run_path(SCRIPT)
Precise, gradient = example["Precise"], example["gradient"]


def test_it_covers_all_that_the_kit_tries():
    everything = ag.check_algebra(ag.Eval())
    assert ag.check_algebra(Precise(30), operations=everything) == everything


def test_fifty_digits_of_a_gradient():
    found = gradient(lambda x: np.log(np.sum(np.exp(x))) + np.mean(x[[0, 0, 1]] ** 3), ["0.1", "2"])
    assert mpmath.mp.dps == 15
    with mpmath.workdps(60):
        a, b = mpmath.mpf("0.1"), mpmath.mpf(2)
        share = 1 / (1 + mpmath.exp(b - a))
        for ours, true in zip(found, [share + 2 * a**2, 1 - share + b**2]):
            assert abs(mpmath.mpf(ours) - true) < 1e-48


def test_a_second_derivative():
    g = ag.Graph(Precise(40))
    x = g.variable(1)
    curvature = g.gradients(g.gradients(np.exp(x * x), x, higher_order=True), x)
    assert abs(curvature - 6 * g.inner.mp.e) < 1e-38


def test_what_it_lacks_is_named():
    with pytest.raises(NotImplementedError, match="Precise has no operation arctan"):
        gradient(np.arctan, 1)


def test_the_script_shows_the_digits_that_floats_lose(capsys):
    runpy.run_path(SCRIPT, run_name="__main__")
    assert "-3.33333333333333333" in capsys.readouterr().out
