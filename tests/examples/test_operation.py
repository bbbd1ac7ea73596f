"""An operation from outside the package works under every interpreter and transform."""

import runpy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import sympy
from far_arrays import Strict
from numpy.testing import assert_allclose

import algrad as ag

EXAMPLES = Path(__file__).parents[2] / "examples"
Polynomial = runpy.run_path(str(EXAMPLES / "operation.py"))["Polynomial"]
cubic, X = Polynomial(1, 0, -2, 1), np.array([0.5, -2.0, 3.0])
SLOPE, CURVATURE = 3 * X**2 - 4 * X, 6 * X - 4


def total(x):
    return np.sum(cubic(x))


def by_tensor(x):
    x = ag.tensor(x, requires_grad=True)
    total(x).backward()
    return np.asarray(x.grad)


def by_scan(x):
    return ag.scan(lambda carry, x: (carry + cubic(x), None), 0.0, x)[0]


GRADIENTS = {
    "grad": ag.grad(total),
    "jvp": lambda x: ag.jvp(cubic, (x,), (np.ones(3),))[1],
    "vjp": lambda x: ag.vjp(cubic, x)[1](np.ones(3))[0],
    "jacobian": lambda x: np.diag(ag.jacobian(cubic)(x)),
    "vmap": ag.vmap(ag.grad(cubic)),
    "jit": ag.jit(ag.grad(total)),
    "checkpoint": ag.grad(ag.checkpoint(total)),
    "scan": ag.jit(ag.grad(by_scan)),
    "tensor": by_tensor,
    "device": lambda x: Strict().run(ag.jit(ag.grad(total)), x),
    "from_sympy": lambda x: ag.from_sympy(ag.grad(cubic)(sympy.Symbol("x")))(x),
}


def test_it_conforms():
    ag.check_operation(cubic, X, order=3)


@pytest.mark.parametrize("name", GRADIENTS)
def test_its_slope_under_each_transform(name):
    assert_allclose(GRADIENTS[name](X), SLOPE)


def test_second_derivatives():
    assert_allclose(ag.hessian(total)(X), np.diag(CURVATURE))
    assert_allclose(ag.hvp(total)(X, X), CURVATURE * X)


def test_a_dry_run():
    report = ag.check(lambda x: cubic(x), "float32[n d]", out="float32[n d]", grad=True)
    assert report.ok and not report.findings


def test_exact_numbers_and_formulas():
    slope, x = ag.grad(cubic)(Fraction(1, 3)), sympy.Symbol("x")
    assert (type(slope), slope) == (Fraction, -1)
    assert sympy.expand(ag.grad(cubic)(x)) == 3 * x**2 - 4 * x
    formula = ag.formula(ag.grad(lambda x: cubic(x)), "")
    assert formula.subs(dict.fromkeys(formula.free_symbols, 3)) == 15


def test_an_algebra_from_outside_runs_it_too():
    found = runpy.run_path(str(EXAMPLES / "precision.py"))["gradient"](cubic, "0.1")
    assert abs(100 * found + 37) < 1e-45


def test_the_script(capsys):
    runpy.run_path(str(EXAMPLES / "operation.py"), run_name="__main__")
    assert "slope at 3: 15.0" in capsys.readouterr().out
