"""A ufunc's keywords and methods, against NumPy."""

import numpy as np
import pytest
from numpy_calls import Call
from operation_cases import signed, uniform

import algrad as ag
import algrad.numpy as anp

M, V, P = signed(4, 5), signed(5), uniform(4, 5)
MASK = signed(4, 5, seed=1) > 0
FAST = np.add, np.multiply, np.maximum, np.minimum, np.logaddexp
LOOPS = np.subtract, np.hypot, np.divide


def into(ufunc, **options):
    def run(out, *args):
        assert ufunc(*args, out=out, **options) is out

    return run


CALLS = [
    *[Call(f.reduce, M, axis, keepdims=True) for f in FAST for axis in (0, None)],
    *[Call(f.reduce, M, 1, initial=0.5, where=MASK) for f in FAST],
    *[Call(f.accumulate, M, axis) for f in FAST for axis in (0, -1)],
    *[Call(f.reduce, M, 1).without("named_sizes") for f in LOOPS],
    *[Call(f.accumulate, M).without("named_sizes") for f in LOOPS],
    Call(np.hypot.reduce, -P[:1]),
    Call(np.subtract.reduce, M, initial=3).without("named_sizes"),
    Call(lambda x: np.logical_and.reduce(x > -1, 1), M),
    Call(np.add.reduceat, M, [0, 3, 1, 4], 1).without("named_sizes"),
    Call(np.subtract.outer, M, V),
    *[Call(f.at, V, [4, 0, 4, -1], signed(4)) for f in (np.add, np.subtract)],
    *[Call(f.at, V, [4, 0, 4, -1], signed(4)).without("named_sizes") for f in FAST[1:]],
    Call(np.multiply.at, M, (slice(1, 3), [0, 0]), 3.0).without("named_sizes"),
    Call(np.sin.at, V, [1, 1, 2]).without("named_sizes"),
    Call(into(np.multiply), M, V, P),
    Call(into(np.log, where=M > 0), P, M),
    Call(into(np.sum, axis=0), V, M),
    Call(lambda x: np.add(x[1:], x[:-1], out=x[1:]), V),
    Call(lambda x, a, b: np.divmod(x, 0.7, out=(a, b)), M, M, P),
    Call(np.add, M, 1, dtype=complex),
    Call(np.sqrt, P, dtype="f4").without("derivatives", "compiled"),
    Call(np.vecdot, M, P, axis=0),
    Call(lambda x: anp.arctan2([x[0], 1], [[x[1]], [x[2]]]), V),
    Call(lambda x: anp.add.reduce([x, x**2]), V),
]


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_agrees_with_numpy(call):
    call.check()


def test_a_ufunc_makes_a_python_number_a_numpy_one():
    single = np.ones(2, "f4")
    y, _ = ag.vjp(lambda x: (np.multiply(x, 2.0) * single, x * 2.0 * single), 1.0)
    assert [part.dtype for part in y] == [np.float64, np.float32]


def test_an_ndarray_refuses_a_tracked_value_and_stays_as_it_was():
    buffer = np.zeros(5)
    for write in buffer.__iadd__, lambda x: np.add.at(buffer, range(5), x):
        with pytest.raises(TypeError, match="cannot be written into an ndarray"):
            ag.grad(write)(V)
    assert not buffer.any()


def test_an_ndarray_takes_what_has_no_derivative():
    flags = np.zeros(5, bool)
    ag.grad(lambda x: np.sum(x * np.greater(x, 0, out=flags)))(V)
    np.testing.assert_array_equal(flags, V > 0)
