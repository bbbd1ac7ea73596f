import ctypes
import math
import mmap
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from algrad.compiler.llvm import products
from algrad.compiler.llvm.engine import compile
from algrad.compiler.llvm.ir import Module
from algrad.compiler.llvm.products import product, worth_blas
from algrad.compiler.llvm.targets import runnable

TARGETS = runnable()
FILLER = 12345.0


def fenced(count, dtype, at_end):
    """Memory that touches an unreadable page at one end, so that a stray access is a crash."""
    size, page = count * np.dtype(dtype).itemsize, mmap.PAGESIZE
    inside = -(-size // page) * page
    whole = np.frombuffer(mmap.mmap(-1, inside + 2 * page), np.uint8)
    if sys.platform != "win32":
        for start in (0, page + inside):
            address = ctypes.c_void_p(whole.ctypes.data + start)
            assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    return whole[page + (inside - size) * at_end :][:size].view(dtype)


def laid_out(shape, dtype, rng, filler, broadcasts):
    """An array of random layout, and the memory under it, which is `filler` in the gaps."""
    rank = len(shape)
    order = rng.permutation(rank) if rng.random() < 0.6 else np.arange(rank)
    strides, extent = [0] * rank, int(rng.choice([1, 1, 1, 1, 1, 2]))
    for axis in order[::-1]:
        if not broadcasts or rng.random() > (0.3 if axis < rank - 2 else 0.04):
            strides[axis] = extent * int(rng.choice([1, -1], p=[0.93, 0.07]))
            extent = extent * max(shape[axis], 1) + int(rng.choice([0, 0, 3]))
    reaches = [max(size - 1, 0) * stride for size, stride in zip(shape, strides)]
    memory = fenced(1 + sum(map(abs, reaches)), dtype, at_end=rng.random() < 0.8)
    memory[:] = filler
    first = memory[-sum(reach for reach in reaches if reach < 0) :]
    strides = [stride * memory.itemsize for stride in strides]
    array = np.lib.stride_tricks.as_strided(first, shape, strides)
    array[...] = rng.integers(-4, 5, shape)  # Sums of these are exact in any order.
    return array, memory


def declare(module, a, b, c, **options):
    strides = [[stride // x.itemsize for stride in x.strides] for x in (a, b, c)]
    return product(module, c.dtype, c.shape[:-2], *c.shape[-2:], a.shape[-1], *strides, **options)


def multiply(a, b, c=None, target=None, **options):
    if c is None:
        c = np.empty((*a.shape[:-1], b.shape[-1]), a.dtype)
    module = Module(target)
    callee = declare(module, a, b, c, **options)
    code, scratch = compile(module), fenced(callee.scratch_bytes, np.uint8, at_end=True)
    scratch[:] = 255
    run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(code.address(callee.name))
    run(*(x.ctypes.data for x in (a, b, c, scratch)))
    return c


def term_by_term(a, b, zero_wins):
    x, y = a[..., :, :, None], b[..., None, :, :]
    return np.where(zero_wins & ((x == 0) | (y == 0)), 0, x * y).sum(axis=-2)


def check(target, dtype, batch, m, n, k, seed):
    rng = np.random.default_rng(seed)
    threads, accumulate, zero_wins, spoilt = map(bool, rng.random(4) < [0.8, 0.4, 0.5, 0.5])
    a, _ = laid_out((*batch, m, k), dtype, rng, np.nan, broadcasts=True)
    b, _ = laid_out((*batch, k, n), dtype, rng, np.nan, broadcasts=True)
    c, memory = laid_out((*batch, m, n), dtype, rng, FILLER, broadcasts=False)
    spoilt = spoilt and 0 < c.size * k < 2e6
    for x in (a, b, c) * 2 * spoilt:
        x[tuple(rng.integers(x.shape))] = rng.choice([np.nan, np.inf, -np.inf])
    with np.errstate(invalid="ignore"):
        expected = term_by_term(a, b, zero_wins) if spoilt else np.einsum("...ik,...kj", a, b)
        expected = expected + c if accumulate else expected
    if not accumulate:
        c[...] = np.nan
    multiply(a, b, c, target, threads=threads, accumulate=accumulate, zero_wins=zero_wins)
    np.testing.assert_array_equal(c, expected)
    c[...] = FILLER
    assert (memory == FILLER).all()


sizes = st.sampled_from([(1, 1), (2, 9), (2, 9), (10, 70), (10, 70), (71, 300), (301, 3000)])
sizes = sizes.flatmap(lambda bounds: st.integers(*bounds))
shapes = st.tuples(st.lists(st.integers(1, 5), max_size=2), sizes, sizes, sizes).filter(
    lambda shape: math.prod(shape[0]) * math.prod(shape[1:]) < 2e7
)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@settings(max_examples=60)
@given(shape=shapes, seed=st.integers(0, 2**32))
def test_any_shape_and_layout_agrees_with_numpy(target, dtype, shape, seed):
    check(TARGETS[target], dtype, *shape, seed)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "shape",
    [
        ((), 0, 3, 4), ((), 3, 0, 4), ((), 3, 4, 0), ((2, 3), 3, 4, 0), ((2, 0), 3, 4, 5),
        ((), 1, 1, 100_003), ((), 1, 131, 5001), ((), 2003, 1, 301), ((), 301, 403, 1),
        ((), 259, 130, 70), ((), 131, 67, 1030), ((3,), 127, 35, 129), ((), 29, 1031, 300),
        ((), 37, 11, 9001), ((2,), 5, 70, 4099), ((5003,), 3, 3, 3), ((), 601, 150, 523),
    ],
    ids=str,
)  # fmt: skip
def test_empty_and_lopsided_shapes(shape, seed):
    check(None, (np.float32, np.float64)[seed % 2], *shape, seed + sum(shape[1:]))


def test_a_masked_row_of_missing_data_leaves_no_trace():
    rng = np.random.default_rng(0)
    x, cotangent = rng.normal(size=(2000, 9)), rng.normal(size=(2000, 5))
    x[::7], cotangent[::7] = np.nan, 0
    result = multiply(x.T, cotangent, zero_wins=True)
    np.testing.assert_allclose(result, np.nan_to_num(x).T @ cotangent, rtol=1e-11)
    assert np.isnan(multiply(x.T, cotangent)).all()


@pytest.mark.parametrize("threads", [False, True])
@pytest.mark.parametrize("shape", [(1, 1, 2_000_000), (1, 40, 100_000), (20, 20, 100_000)], ids=str)
def test_long_float32_sums_stay_accurate(shape, threads):
    (m, n, k), rng = shape, np.random.default_rng(0)
    a, b = rng.random((m, k), np.float32), rng.random((k, n), np.float32)
    exact = a.astype(float) @ b.astype(float)
    # One running sum would be out by 2e-5 or more.
    np.testing.assert_allclose(multiply(a, b, threads=threads), exact, rtol=1.5e-6)


@pytest.mark.parametrize("shape", [(30, 20, 5000), (700, 90, 300), (1, 1, 10**6), (1, 900, 900)])
def test_the_number_of_threads_changes_no_bit(monkeypatch, shape):
    (m, n, k), rng = shape, np.random.default_rng(0)
    a, b = rng.normal(size=(m, k)), rng.normal(size=(k, n))
    results = set()
    for count in (1, 2, 7, 64):
        monkeypatch.setattr(products, "thread_count", lambda count=count: count)
        results.add(multiply(a, b).tobytes())
    assert len(results) == 1


def test_equal_requests_share_a_function():
    module, x = Module(), np.ones((5, 5))
    first = declare(module, x, x.T, x)
    functions = list(module.functions)
    assert declare(module, x, x.T, x) == first
    assert list(module.functions) == functions
    assert declare(module, x, x, x) != first != declare(module, x, x.T, x, accumulate=True)


def test_large_products_of_other_shapes_and_layouts_share_one_kernel():
    module, x, w = Module(), np.ones((1000, 256), "f4"), np.ones((256, 128), "f4")
    y = np.ones((1000, 128), "f4")
    for a, b, c in [(x, w, y), (y, w.T, x), (x.T, y, w)]:
        declare(module, a, b, c)
    assert sum(".kernel." in name for name in module.functions) == 1


def test_bad_requests_are_refused():
    with pytest.raises(TypeError, match="int64"):
        product(Module(), np.int64, (), 2, 2, 2, (2, 1), (2, 1), (2, 1))
    with pytest.raises(ValueError, match="3 strides"):
        product(Module(), float, (4,), 2, 2, 2, (2, 1), (2, 1), (2, 1))
    with pytest.raises(ValueError, match="cannot have the strides"):
        product(Module(), float, (4,), 2, 2, 2, (4, 2, 1), (4, 2, 1), (0, 2, 1))


def test_only_products_that_are_large_every_way_go_to_blas():
    assert worth_blas(np.float64, (), 3000, 3000, 3000)
    assert not worth_blas(np.float64, (), 10**6, 10, 10)
    assert not worth_blas(np.float32, (10**4,), 64, 64, 64)
