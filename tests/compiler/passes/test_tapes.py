"""The compiled backward pass of `while_loop`, against the same loop run by Python."""

import numpy as np
import pytest
from compiled import assert_same

import algrad as ag

X = np.array([0.3, 0.9, 0.5])
LARGE = np.linspace(0.1, 1, 300)


def counted(body, first, passes, **options):
    def step(state):
        return state[0] + 1, body(*state)

    return ag.while_loop(lambda state: state[0] < passes, step, (0, first), **options)[1]


def captures(x, passes, **options):
    return np.sum(counted(lambda _, y: np.sin(y) * x[0] + x[::-1], x, passes, **options))


def branches(x, passes):
    def body(_, y):
        return ag.cond(y[0] > 0.6, lambda y: y * y * x / 2, lambda y: np.cos(y * x), y)

    return np.sum(counted(body, x, passes) ** 2)


def nests(x, passes):
    return np.sum(counted(lambda i, y: counted(lambda _, z: np.cos(z * x), y, i % 4), x, passes))


def scans_inside(x, passes):
    def body(_, y):
        return ag.scan(lambda s, v: (np.tanh(s + v), s * v), y[0], y + x)[1]

    return np.sum(counted(body, x, passes))


def inside_a_scan(x, passes):
    def step(s, v):
        return counted(lambda _, y: np.sin(y + v), s, passes), None

    return ag.scan(step, x[0], x)[0]


def writes(x, passes):
    def body(i, y):
        y[i % len(x)] = np.sin(y[(i + 1) % len(x)] * y[i % len(x)]) + 0.4
        return y

    return np.sum(counted(body, x, passes) ** 2)


LOOPS = [captures, branches, nests, scans_inside, inside_a_scan, writes]


@pytest.mark.parametrize("x", [X, LARGE], ids=["small", "large"])
@pytest.mark.parametrize("f", LOOPS)
def test_the_gradient_is_machine_code_for_any_number_of_passes(f, x):
    compiled = ag.jit(ag.value_and_grad(f))
    for passes in 5, 0, 1:
        assert_same(compiled(x, passes), ag.value_and_grad(f)(x, passes), 1e-10)
    assert not ag.stages(ag.grad(f), x, 5)["numpy"]


@pytest.mark.parametrize("f", LOOPS)
def test_second_derivatives(f):
    wanted = ag.hessian(f)(X, 4)
    assert_same(ag.jit(ag.hessian(f))(X, 4), wanted, 1e-9)
    assert_same(ag.jit(ag.jacobian(ag.grad(f), mode="reverse"))(X, 4), wanted, 1e-9)


def test_the_tape_grows():
    def power(x, passes):
        return counted(lambda _, y: y * x, 1.0, passes)

    compiled, x = ag.jit(ag.grad(power)), 1 + 1e-7
    for passes in 10, 3_000_000, 10:
        assert compiled(x, passes) == pytest.approx(passes * x ** (passes - 1))


@pytest.mark.parametrize("every", [1, 4, 50])
def test_checkpoints_change_no_result(every):
    compiled = ag.jit(ag.value_and_grad(lambda x, n: captures(x, n, checkpoint_every=every)))
    for passes in 0, 8, 11:
        assert_same(compiled(X, passes), ag.value_and_grad(captures)(X, passes), 1e-10)


def test_checkpoint_every_is_a_count():
    with pytest.raises(ValueError, match="number of passes"):
        captures(X, 3, checkpoint_every=0)
