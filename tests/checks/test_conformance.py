"""The kit passes what is right, and finds each kind of planted fault."""

import math

import numpy as np
import pytest

import algrad as ag

X = np.array([0.3, -1.2, 2.0])


class Sums(ag.Operation):
    def evaluate(self, xp, x):
        return xp.cumsum(x)

    def infer(self, x):
        return x

    def vjp(self, g, cotangent, args, y, wanted):
        return [Sums()(cotangent[::-1])[::-1]]


class OnlyForward(ag.Operation):
    def evaluate(self, xp, a, b):
        return a * b, a > b

    def jvp(self, g, tangents, args, y):
        return sum(t * x for t, x in zip(tangents, args[::-1]) if t is not None), None


class Spoils(Sums):
    def evaluate(self, xp, x):
        return np.cumsum(x, out=x)


class Widens(Sums):
    def evaluate(self, xp, x):
        return np.cumsum(x, dtype=float)


class Untransposed(Sums):
    def vjp(self, g, cotangent, args, y, wanted):
        return [self(cotangent)]


class Misexpands(Sums):
    def expand(self, g, x):
        return x


class Misbatches(Sums):
    def batch(self, g, args, batched):
        return args[0]


class Misreads(ag.Elementwise):
    reads = (0,), (1,)

    def evaluate(self, xp, a, b):
        return a * b

    def partial(self, g, i, args, y):
        return args[1 - i]


def test_either_rule_is_enough():
    ag.check_operation(Sums(), X)
    ag.check_operation(OnlyForward(), X, X**2)


@pytest.mark.parametrize(
    ("op", "complaint"),
    [
        (Spoils(), "spoils: evaluate"),
        (Widens(), "widens: infer"),
        (Untransposed(), "untransposed: its derivatives"),
        (Misexpands(), "misexpands: expand"),
        (Misbatches(), "misbatches: batch"),
    ],
)
def test_a_faulty_operation(op, complaint):
    with pytest.raises(AssertionError, match=complaint):
        ag.check_operation(op, X)


def test_reads_must_be_truthful():
    with pytest.raises(AssertionError, match=r"argument 0 alone.*reads"):
        ag.check_operation(Misreads(), X, X**2)


class Floats(ag.Algebra):
    def __init__(self, **table):
        self.table = {"add": lambda a, b: a + b, "multiply": lambda a, b: a * b, **table}

    def apply(self, op, *args):
        return self.table[op.name](*args) if op.name in self.table else super().apply(op, *args)


@pytest.mark.parametrize("algebra", [ag.Eval, ag.Check, ag.Graph, lambda: ag.Graph(ag.Check())])
def test_the_built_in_algebras_cover_everything(algebra):
    ag.check_algebra(algebra(), operations=ag.check_algebra(ag.Eval()))


def test_a_small_algebra_is_told_what_it_covers():
    covered = ag.check_algebra(Floats(sin=math.sin), arrays=False, operations=["multiply"])
    assert covered == ["add", "multiply", "negative", "sin", "square", "stop_gradient"]


@pytest.mark.parametrize(
    ("algebra", "required", "complaint"),
    [
        (Floats(sin=math.cos), [], "agree with NumPy on sin"),
        (Floats(), ["exp"], "has no operation exp"),
        (Floats(sin=math.sin), ["sin"], "(?s)derivative of sin.*has no operation cos"),
    ],
)
def test_a_faulty_algebra(algebra, required, complaint):
    with pytest.raises(AssertionError, match=complaint):
        ag.check_algebra(algebra, arrays=False, operations=required)


def test_bad_arguments():
    with pytest.raises(TypeError, match="instance"):
        ag.check_operation(Sums, X)
    with pytest.raises(TypeError, match="instance"):
        ag.check_algebra(ag.Eval)
    with pytest.raises(ValueError, match="no check of sine"):
        ag.check_algebra(ag.Eval(), operations=["sine"])
