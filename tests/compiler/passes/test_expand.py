from dataclasses import dataclass

import numpy as np
import pytest
import scipy.special
from compiled import assert_compiles

import algrad as ag

X = np.array([-800.0, -1.5, 0.0, 0.25, 800.0])


def opaque(function):
    """An `evaluate` that needs real arrays, as a C routine does."""
    return lambda self, xp, x: function(np.asarray(x))


def left_to_numpy(f, *args):
    return ag.stages(f, *args)["numpy"]


class Softsign(ag.Elementwise):
    evaluate = opaque(lambda x: x / (1 + abs(x)))

    def expand(self, g, x):
        return g.divide(x, g.add(1, g.abs(x)))


class Cube(ag.Elementwise):
    def evaluate(self, xp, x):
        return xp.square(x) * x


@dataclass(frozen=True)
class Shifted(ag.Elementwise):
    by: float

    def evaluate(self, xp, x):
        return x + self.by


class SquaredNorm(ag.Operation):
    evaluate = opaque(lambda x: x @ x)

    def expand(self, g, x):
        return g.norm2(x)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("op", [Softsign(), Cube(), Shifted(2.0), SquaredNorm()], ids=repr)
def test_an_operation_without_a_rule_becomes_machine_code(op, dtype):
    def f(x):
        return op(2 * x), ag.scan(lambda total, _: (total, op(total)), x, length=2)[1]

    assert left_to_numpy(f, X.astype(dtype)) == ""
    assert_compiles(f, X.astype(dtype))


class Softplus(ag.Elementwise):
    evaluate = opaque(lambda x: np.logaddexp(0, x))

    def expand(self, g, x):
        return g.log(g.add(1, g.exp(x)))


class LogSumExp(ag.Operation):
    evaluate = opaque(scipy.special.logsumexp)

    def expand(self, g, x):
        return g.log(g.sum(g.exp(x)))


@pytest.mark.parametrize("f", [Softplus(), LogSumExp(), scipy.special.log_ndtr], ids=repr)
def test_an_expansion_that_is_right_only_on_paper_is_not_used(f):
    assert np.all(np.isfinite(ag.jit(f)(X)))
    assert_compiles(f, X)


def test_an_expansion_that_loops_over_elements_is_not_used():
    class Total(ag.Operation):
        evaluate = opaque(np.sum)

        def expand(self, g, x):
            return g.add_all(list(x))

    assert "total" in left_to_numpy(Total(), np.ones(10_000))


def test_a_later_change_to_an_operation_is_seen():
    class Scale(ag.Elementwise):
        def __init__(self):
            self.by = 2.0

        def evaluate(self, xp, x):
            return self.by * x

    op = Scale()
    f = ag.jit(lambda x: op(x))
    f(1.0)
    op.by = 3.0
    assert f(1.0) == 3


def test_an_evaluation_with_side_effects_runs_on_every_call(capsys):
    class Printed(ag.Elementwise):
        def evaluate(self, xp, x):
            print(x)
            return x

    class Noisy(ag.Elementwise):
        def evaluate(self, xp, x):
            return x + np.random.default_rng().normal()

    f = ag.jit(lambda x: Noisy()(Printed()(x)))
    assert f(np.float64(1)) != f(np.float64(1))
    assert capsys.readouterr().out.endswith("1.0\n1.0\n")
