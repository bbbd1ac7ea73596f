"""Unsigned integers and shifts in machine code, against NumPy."""

import numpy as np
import pytest
from compiled import assert_compiles, assert_native

import algrad as ag

UNSIGNED = np.uint8, np.uint16, np.uint32, np.uint64
BINARY = """add subtract multiply floor_divide remainder maximum minimum less greater_equal equal
    bitwise_and bitwise_xor left_shift right_shift divide"""


def edges(dtype):
    limits = np.iinfo(dtype)
    numbers = 0, 1, 3, 7, limits.bits, limits.max // 2, limits.max // 2 + 1, limits.max, limits.min
    return np.array(numbers, dtype)


@pytest.mark.parametrize("dtype", [*UNSIGNED, np.int8, np.int64])
def test_arithmetic_at_the_edges(dtype):
    def f(x):
        pairs = [getattr(np, name)(x[:, None], x) for name in BINARY.split()]
        top = int(np.iinfo(dtype).max)
        return pairs, -x, ~x, abs(x), np.sign(x), x // 3, x % 4, x >> 2, x == top, x & top

    assert_native(f, edges(dtype))


@pytest.mark.parametrize("dtype", UNSIGNED)
def test_conversions_reductions_and_indices(dtype):
    def f(x):
        others = [x.astype(kind) for kind in (*UNSIGNED, np.int8, np.int64, np.float32, bool)]
        back = (x % 100 / 2).astype(dtype), x.astype(np.int16).astype(dtype)
        return others, back, x.sum(), x.max(), x.min(), np.cumsum(x), x[x % 9], x + np.int8(1)

    assert_native(f, edges(dtype))


@pytest.mark.parametrize("dtype", UNSIGNED)
def test_comparisons_with_signed_integers_are_exact(dtype):
    def f(x, y, n):
        return x[:, None] > y, x == n, x > n, x < -1, x < 2**64 - 1

    assert_compiles(f, edges(dtype), edges(np.int64), -1)


def test_a_python_integer_that_does_not_fit_is_refused():
    add = ag.jit(lambda x, n: x + n)
    assert add(np.uint8(200), 100) == 44
    for n in 300, -1:
        with pytest.raises(OverflowError):
            add(np.uint8(200), n)


def test_a_random_number_generator_in_a_loop():
    def xorshift(state, _):
        state = state ^ (state << 13)
        state = state ^ (state >> 7)
        return state ^ (state << 17), state / 2.0**64

    assert_native(lambda s: ag.scan(xorshift, s, length=50), np.arange(1, 20, dtype=np.uint64))
