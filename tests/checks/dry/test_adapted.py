"""Code that plain NumPy runs only on real arrays is checked under `adapt`."""

import math
import statistics
from functools import partial

import numpy as np
import pytest
from numpy import asarray

import algrad as ag


def as_matrix(x):
    return np.asarray(x, dtype=float)


def gram(x):
    x = as_matrix(x)
    return x @ x.T


def filled(x):
    out = np.zeros((len(x), len(x)))
    for i, row in enumerate(x):
        out[i] = x @ row
    return out


def closure():
    def convert(x):
        return asarray(x)

    return lambda x: convert(x) @ x.T


class Model:
    def predict(self, x):
        return self.prepared(x) @ x.T

    def prepared(self, x):
        return np.array(x) * math.exp(x[0, 0])


def through_two_modules(x):
    return gram(x) * statistics.fmean([x[0, 0], x[1, 1]])


@pytest.mark.parametrize(
    "f", [gram, filled, closure(), partial(gram), Model().predict, through_two_modules]
)
def test_the_run_goes_on_and_says_how(f):
    report = ag.check(f, "n d", sizes={"n": 4, "d": 3})
    assert report.ok and report.output.shape == f(np.ones((4, 3))).shape
    assert any("algrad.numpy" in finding.message for finding in report.findings)
    assert np.__name__ == "numpy" and asarray is np.asarray


def test_a_mistake_after_the_conversion_is_found():
    (error, _) = ag.check(lambda x: as_matrix(x) @ x, "n d").findings
    assert error.severity == "error" and "d is not n" in error.message


def test_a_conversion_that_grad_would_refuse_still_stops_the_run():
    assert not ag.check(gram, "n d", grad=True).complete
