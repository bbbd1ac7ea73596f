import numpy as np
import pytest
from compiled import assert_compiles, assert_same, names, program_of, routine_of

import algrad as ag
from algrad.backends.eval import NUMPY
from algrad.compiler.passes.pads import fuse_pads

STENCILS = {
    "differences": lambda u: (u[1:] - u[:-1])[..., 2:] * (3 * u[1:][..., :-2]),
    "rolls": lambda u: np.roll(u, 1, 0) - np.roll(u, -3, -1) * np.roll(u[..., ::-1], 2, -1),
    "borders": lambda u: np.pad(u, 1, constant_values=0.5) * np.pad(u.T.T, 1, "edge"),
    "strided": lambda u: np.concatenate([u[..., ::2], u[..., :2], u[..., :0]], -1) + np.sum(u[1:]),
}


@pytest.mark.parametrize(
    ("shape", "dtype"), [((4501,), "f8"), ((67, 71), "f8"), ((5, 13, 150), "f4")]
)
@pytest.mark.parametrize("name", STENCILS)
def test_pads_change_no_value_and_no_gradient(name, shape, dtype):
    u = np.random.default_rng(0).normal(size=shape).astype(dtype)

    def f(u):
        return STENCILS[name](u), ag.grad(lambda u: np.sum(np.sin(STENCILS[name](u))))(u)

    program = fuse_pads(program_of(f, u))
    assert "pad" in names(program)
    assert_same(program.run(NUMPY, u), f(u))
    assert_compiles(f, u)


def test_a_periodic_stencil_is_one_loop():
    routine = routine_of(lambda u: np.roll(u, 1, 0) + np.roll(u, 1, 1) - 2 * u, np.ones((64, 64)))
    assert len(routine.steps) == 1


def test_a_loop_over_thin_slices_stays_linear():
    f = ag.grad(lambda u: sum(np.sum(u[i : i + 1] ** 2) for i in range(64)))
    assert names(fuse_pads(program_of(f, np.ones((64, 64))))).count("pad") <= 1


def test_an_infinite_factor_does_not_reach_the_border():
    def f(x):
        y = np.zeros_like(x)
        np.add.at(y, np.s_[1:], np.inf * x[1:])
        return y

    assert_compiles(f, np.ones(3000))
