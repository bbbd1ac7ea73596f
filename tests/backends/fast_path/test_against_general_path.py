"""Each fast path gives what the general path gives, on ordinary numbers and on awkward ones."""

import numpy as np
import pytest
from compiled import assert_same
from fast_paths import FAST_PATHS, general_path
from random_programs import random_program

import algrad as ag
from algrad.backends.fast_path.kernels import KERNELS
from algrad.backends.fast_path.vjps import VJPS


def with_some(value):
    def spoil(x):
        x.flat[1 :: max(3, x.size // 7)] = value
        return x

    return spoil


INPUTS = {
    "float64": lambda x: x,
    "float32": lambda x: x.astype("f4"),
    "column-major": np.asfortranarray,
    "ties and zeros": np.round,
    "tails": lambda x: 30 * x,
    "infinities": with_some(np.inf),
    "NaN": with_some(np.nan),
}


def results(f, *xs):
    with np.errstate(all="ignore"):
        tangents = [np.ones_like(x) for x in xs]
        return ag.value_and_grad(f, range(len(xs)))(*xs), ag.jvp(f, xs, tangents)


def test_every_entry_of_the_tables_can_be_switched_off():
    with general_path():
        assert not KERNELS and not VJPS


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("name", FAST_PATHS)
def test_each_fast_path_changes_no_result(name, kind, monkeypatch):
    monkeypatch.setenv("ALGRAD_NUM_THREADS", "2")
    path = FAST_PATHS[name]
    x = INPUTS[kind](np.random.default_rng(0).normal(size=path.shape))
    fast = results(path.function, x)
    with general_path():
        assert_same(fast, results(path.function, x), 2e-3 if kind == "float32" else 1e-10)


@pytest.mark.parametrize("seed", range(60))
def test_random_programs_agree_with_the_general_path(seed):
    sizes = [(1, 2, 3, 4), (2, 3, 33, 70), (3, 4, 41, 130)][seed % 3]
    program = random_program(seed, sizes=sizes)
    inputs = [np.round(x) for x in program.inputs] if seed % 4 == 0 else program.inputs
    fast = results(program, *inputs)
    with general_path():
        assert_same(fast, results(program, *inputs), 1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_the_direct_entry_to_machine_code_agrees_with_the_one_through_python(seed):
    program = random_program(seed)
    # The attributes of an object are checked on each call, and those of a closure are not.
    compiled = ag.jit(ag.value_and_grad(lambda *xs: program(*xs)))
    through_python = compiled(*program.inputs)
    assert compiled.__call__ is not compiled._general
    assert_same(compiled(*program.inputs), through_python, 1e-15)
