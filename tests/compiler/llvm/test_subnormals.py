"""Large products of derivatives flush subnormal numbers, and nothing else does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag
from algrad.compiler.llvm.targets import host

TINY = np.finfo(np.float32).tiny


def pulled(n):
    x, seed = np.ones((n, n), np.float32), np.full((n, n), TINY / 8, np.float32)
    return ag.jit(lambda w, x, seed: ag.vjp(lambda w: x @ w, w)[1](seed)[0])(x, x, seed)


@pytest.mark.skipif(host().is_arm, reason="subnormal numbers cost nothing there")
def test_a_large_product_of_derivatives_flushes_and_puts_the_mode_back():
    assert_array_equal(pulled(256), 0)
    x = np.full(1_000_000, TINY / 8, np.float32)  # enough for every thread of the pool
    for halve in np.multiply, ag.jit(np.multiply):
        assert_array_equal(halve(x, 0.5).view(np.int32), 1 << 19)


def test_small_products_and_those_of_data_keep_them():
    assert_array_equal(pulled(16), 2 * TINY)
    a, b = np.full((128, 128), 1e-310), np.full((128, 128), 1e300)
    assert_allclose(ag.jit(np.matmul)(a, b), a @ b)


def test_an_uncompiled_product_of_derivatives_changes_only_its_subnormal_terms():
    x, seed = np.eye(256, dtype=np.float32), np.full((256, 256), TINY / 8, np.float32)
    seed[::2, 1] = 3 * TINY
    (found,) = ag.vjp(lambda w: x @ w, x)[1](seed)
    assert_array_equal(found, np.where(seed < TINY, 0, seed))
