"""Random programs with views and writes mean the same under every interpreter."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from random_programs import random_program

import algrad as ag
from algrad.checks.conformance.verdicts import assert_same, assert_same_types


@pytest.fixture(scope="module", params=range(40))
def program(request):
    return random_program(request.param)


def test_values_and_types_are_numpys(program):
    expected, xs = program.arrays(*program.inputs), program.inputs
    assert_same(ag.vjp(program.arrays, *xs)[0], expected)
    assert_same(ag.jvp(program.arrays, xs, xs)[0], expected)
    assert_same_types(program.arrays(*map(ag.Check().variable, xs)), expected)


def test_both_modes_agree_with_finite_differences(program):
    ag.check_gradients(program, *program.inputs, order=2)


def test_vmap_agrees_with_a_loop(program):
    a, b, c = program.inputs
    f = ag.value_and_grad(program, (0, 1, 2))
    values, (das, dbs, dcs) = ag.vmap(f, (0, None, 0))(np.stack([a, -a]), b, np.stack([c, c / 2]))
    assert_same((values[0], das[0], dbs[0], dcs[0]), f(a, b, c))
    assert_same((values[1], das[1], dbs[1], dcs[1]), f(-a, b, c / 2))


def test_jit_agrees_with_eager(program):
    xs, f = program.inputs, ag.value_and_grad(program, (0, 1, 2))
    assert_same(
        ag.jit(lambda *xs: (program.arrays(*xs), f(*xs)))(*xs), (program.arrays(*xs), f(*xs))
    )


def test_tensors_agree_with_grad(program):
    tensors = [ag.tensor(x, requires_grad=True) for x in program.inputs]
    program(*tensors).backward()
    for tensor, expected in zip(tensors, ag.grad(program, (0, 1, 2))(*program.inputs)):
        assert_allclose(tensor.grad, expected, atol=1e-12)
