"""Pruning and loop-invariant code motion."""

import numpy as np
import pytest
from compiled import assert_compiles, names, program_of

import algrad as ag
from algrad.compiler.pipeline import optimised

X = np.linspace(0.1, 1, 100)


def loop_in(f, *args):
    steps = optimised(program_of(f, *args)).instructions
    (loop,) = (x.op for x in steps if x.op.name in ("scan", "while_loop"))
    return loop


@pytest.mark.parametrize(
    "f",
    [
        lambda x: ag.scan(lambda y, _: (np.sin(y) + np.exp(x), None), x, length=3)[0],
        lambda x: ag.while_loop(lambda y: y[0] < 3, lambda y: y + np.exp(x + 0 * x), x),
    ],
)
def test_what_does_not_change_is_computed_before_the_loop(f):
    assert "exp" not in names(loop_in(f, X).body)
    assert_compiles(f, X)


def test_a_read_that_may_fail_stays_in_a_loop_that_may_not_run():
    @ag.jit
    @ag.loops
    def repeats(x, i, n):
        total = 0.0
        for _ in range(n):
            total += x[i]
        return total

    assert repeats(X, 500, 0) == 0
    with pytest.raises(IndexError):
        repeats(X, 500, 1)


def test_what_is_carried_for_nothing_is_dropped():
    def f(x):
        return ag.while_loop(lambda s: s[0][0] < 3, lambda s: (2 * s[0], np.tanh(s[1])), (x, x))[0]

    assert len(loop_in(f, X).body.outputs) == 1
    assert_compiles(f, X)
