import numpy as np
import pytest
from compiled import assert_compiles, names, program_of

import algrad as ag
from algrad.compiler.passes import scalars
from algrad.compiler.passes.simplify import simplify

X = np.linspace(-1, 1, 40)


def recurrence(x, count):
    state, y = np.float32(0.3), np.zeros_like(x)
    for i in range(40):
        state = np.where(x[i] > count % 3 - 0.5, np.sin(state) * x[i], state / (2 + x[-i] ** 2))
        count = count * 3 // 2 + (state < 0.25)
        if i % 13 == 0:
            y[i] = np.maximum(state, 0.1)
    return np.sum(y) + state + count / 1e6


@pytest.mark.parametrize("longest", [17, 30_000])
def test_runs_between_writes_and_of_mixed_dtypes(longest, monkeypatch):
    monkeypatch.setattr(scalars, "SHORTEST", 10)
    monkeypatch.setattr(scalars, "LONGEST", longest)
    f = ag.value_and_grad(recurrence)
    assert names(scalars.group_scalars(simplify(program_of(f, X, 5)))).count("scalars") > 2
    assert_compiles(f, X, 5)


def test_reading_elements_does_not_break_a_run():
    program = scalars.group_scalars(program_of(lambda x: sum(np.exp(a) for a in x), np.ones(400)))
    assert names(program) == ["slice"] * 400 + ["scalars"]
