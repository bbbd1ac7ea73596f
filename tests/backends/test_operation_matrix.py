"""Every operation against every interpreter, and what a new operation gets from one class."""

import runpy
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import sympy as sp
from far_arrays import Strict
from formulas import exported
from numpy.testing import assert_allclose, assert_array_equal
from operation_matrix import INTERPRETERS, KINDS, outcome, row_of

import algrad as ag
from algrad.algebra.operations.arithmetic import CHAIN, CHAIN_DIVIDE
from algrad.algebra.operations.convolution import ChainConvolve
from algrad.algebra.operations.products import CHAIN_MATMUL

SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "docs" / "supported.py"))
PAGE = SCRIPT["PAGE"].read_text()
ROWS = {row.split("`")[1]: row for row in PAGE.rpartition("---|\n")[2].splitlines()}
STALE = "if this change is intended, run: python docs/supported.py"


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_each_interpreter_gives_the_answer_or_the_listed_refusal(kind):
    assert row_of(kind) == ROWS.get(kind.name), STALE


def test_the_rest_of_the_page_is_up_to_date():
    table = SCRIPT["operations"](INTERPRETERS, [ROWS.get(kind.name, "") for kind in KINDS])
    assert SCRIPT["functions"]() + table == PAGE, STALE


EDGES = np.array([0.0, 2.0, np.inf, -np.inf, np.nan])
PAIRS = np.stack(np.meshgrid(EDGES, EDGES), -1).reshape(-1, 2)
ON_FLOATS = "Eval", "Check", "grad", "jvp", "vmap", "jit", "device", "to_source"
CHAINS = {
    "chain": (CHAIN, [EDGES[:, None], EDGES]),
    "chain by a Python zero": (CHAIN, [EDGES, 0.0]),
    "chain_divide": (CHAIN_DIVIDE, [EDGES[:, None], EDGES]),
    "chain_matmul, one term": (CHAIN_MATMUL, [EDGES[:, None], EDGES[None, :]]),
    "chain_matmul": (CHAIN_MATMUL, [PAIRS, PAIRS.T]),
    "chain_matmul, by a vector": (CHAIN_MATMUL, [PAIRS, EDGES[:2]]),
    "chain_convolve": (ChainConvolve(0, 51), [PAIRS.ravel(), EDGES[:2]]),
    "chain_convolve, by an infinity": (ChainConvolve(0, 51), [PAIRS.ravel(), EDGES[1:3]]),
}


@pytest.mark.parametrize("interpreter", ON_FLOATS)
@pytest.mark.parametrize("name", CHAINS)
def test_zero_wins_alike_in_every_interpreter(name, interpreter):
    assert outcome(interpreter, *CHAINS[name]) != "no"


@pytest.mark.parametrize("interpreter", ["Exact", "Symbolic"])
def test_zero_over_zero_is_zero_without_floats_too(interpreter):
    assert outcome(interpreter, CHAIN_DIVIDE, [np.array([0, 0]), np.array([0, 2])]) == "yes"


class BySlope(ag.Elementwise):
    def evaluate(self, xp, x):
        return x / (1 + xp.abs(x))

    def slope(self, g, x, y):
        return g.square(g.reciprocal(g.add(1, g.abs(x))))


class ByExpansion(BySlope):
    """Its evaluation needs real arrays and a function that the Array API lacks."""

    def evaluate(self, xp, x):
        return x / (1 + xp.fabs(xp.ascontiguousarray(x).reshape(np.shape(x))))

    def expand(self, g, x):
        return x / (1 + g.abs(x))


X = np.array([-3.0, 0.25, 1.0])
VALUES, SLOPES = [-0.75, 0.2, 0.5], [0.0625, 0.64, 0.25]


@pytest.fixture(params=["algrad.algebra.operations.a_new_module", "a_users_module"])
def module(request):
    return request.param


@pytest.fixture(params=[BySlope, ByExpansion])
def softsign(request, module):
    return type("Softsign", (request.param,), {"__module__": module})()


def test_a_new_operation_runs_in_every_interpreter(softsign):
    assert_allclose(softsign(X), VALUES)
    assert {name: outcome(name, softsign, [X]) for name in INTERPRETERS} == dict.fromkeys(
        INTERPRETERS, "yes"
    )


def test_a_new_operation_has_a_gradient_in_every_interpreter(softsign):
    def loss(x):
        return np.sum(softsign(x))

    gradient = ag.grad(loss)
    for f in gradient, ag.jit(gradient), exported(gradient, "n"):
        assert_allclose(f(X), SLOPES)
    assert ag.stages(ag.value_and_grad(loss), X)["numpy"] == ""
    assert_allclose(Strict().run(gradient, X), SLOPES)
    fractions = np.array([Fraction(x) for x in X])
    assert_array_equal(gradient(fractions), [Fraction(1, 16), Fraction(16, 25), Fraction(1, 4)])
    value, slope = ag.formula(ag.value_and_grad(loss), "")
    (x,) = value.free_symbols
    assert (value.subs(x, -3), slope.subs(x, -3)) == (sp.Rational(-3, 4), sp.Rational(1, 16))


def test_a_new_operation_has_a_cost_and_a_picture(softsign):
    report, of_sine = (ag.check(lambda x, f=f: f(x), "1000") for f in (softsign, np.sin))
    assert report.ok and (report.output, report.flops) == (of_sine.output, of_sine.flops)
    assert "softsign" in ag.draw(lambda x: np.sum(softsign(x)), X)._repr_svg_()
