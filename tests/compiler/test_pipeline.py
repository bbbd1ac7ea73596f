import numpy as np
import pytest
from compiled import assert_compiles
from random_programs import random_program

import algrad as ag
from algrad.compiler import executable


@pytest.mark.parametrize("seed", range(1000, 1024))
def test_random_programs_with_long_and_short_axes(seed):
    program = random_program(seed, sizes=[(3, 5, 9, 17), (2, 3, 33, 70), (3, 4, 41, 130)][seed % 3])
    gradient = ag.grad(program, (0, 1, 2))
    assert_compiles(lambda *xs: (program.arrays(*xs), gradient(*xs)), *program.inputs, rtol=1e-9)


def test_long_scalar_code():
    def f(x):
        for i in range(150):
            x = np.where(i % 7, np.sin(x) + x / (2 + x * x), np.maximum(x, 0.1))
        return x

    assert_compiles(ag.value_and_grad(f), 0.3)


def test_without_llvmlite_the_program_is_replayed(monkeypatch):
    monkeypatch.setattr(executable, "_obstacle", lambda: "no llvmlite")
    monkeypatch.setattr(executable, "_warned", True)
    f, x = (
        ag.jit(lambda x: (x, np.zeros(2), ag.grad(lambda x: np.sum(x**3))(x))),
        np.array([1.0, 2.0]),
    )
    same, zeros, gradient = f(x)
    same += 1
    zeros += 1
    np.testing.assert_array_equal([x, gradient, f(x)[1]], [[1, 2], [3, 12], [0, 0]])
