import numpy as np
import pytest
from compiled import assert_compiles, assert_same, program_of

import algrad as ag
from algrad.backends.eval import NUMPY
from algrad.compiler.passes.columns import split_columns

RNG = np.random.default_rng(0)
POINTS, RECORDS, PICKS = RNG.normal(size=(41, 3)), RNG.normal(size=(5, 9)), RNG.integers(5, size=41)


def assigned(p, r):
    y = np.zeros_like(p)
    y[:, 1] = p[:, 0] * r[0, 0]
    y[:, ::-2] += p[:, 1:]
    y[3] = r[1, :3]
    return y * p


MODELS = {
    "pairs": lambda p, r: np.sum((p[:, None] - p) ** 2, axis=-1),
    "cross": lambda p, r: np.cross(p, r[PICKS][:, 2:5]) / r[PICKS][:, 8:],
    "column sums": lambda p, r: p.sum(0) * p.max(0, keepdims=True) + p.min(1)[:, None] + p.sum(),
    "joined": lambda p, r: np.concatenate([p[:, ::-1], p[:, :1] ** 2], axis=1) * r[0, :4],
    "reshaped": lambda p, r: (2 * p[:40]).reshape(2, 20, 3).transpose(1, 0, 2) * r[:2, :3],
    "product": lambda p, r: np.sin(np.sin(p) @ r[:3, :2])[1:, 1:],
    "assigned": assigned,
}


@pytest.mark.parametrize("name", MODELS)
def test_splitting_changes_no_value_and_no_gradient(name):
    f = ag.value_and_grad(lambda p, r: np.sum(np.sin(MODELS[name](p, r))), (0, 1))
    program = split_columns(program_of(f, POINTS, RECORDS))
    assert_same(program.run(NUMPY, POINTS, RECORDS), f(POINTS, RECORDS))
    assert_compiles(f, POINTS, RECORDS)


def test_no_array_of_all_differences_is_left():
    program = split_columns(program_of(MODELS["pairs"], POINTS, RECORDS))
    assert max(i.results[0].type.size for i in program.instructions) == 41 * 41
