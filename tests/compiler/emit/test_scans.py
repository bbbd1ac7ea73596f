import numpy as np
import pytest
from compiled import assert_compiles, normal

import algrad as ag


@pytest.mark.parametrize("shape", [(1,), (9,), (3, 1), (7, 19), (2, 5, 3), (301, 70), (0, 2)])
def test_every_axis_and_layout(shape):
    def f(x):
        return [np.cumsum(y, axis) for y in (x, x.T[::-1]) for axis in range(x.ndim)]

    assert_compiles(f, normal(*shape))
    assert 0 in shape or ag.stages(f, normal(*shape))["numpy"] == ""


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.bool_])
def test_other_dtypes(dtype):
    x = (3 * normal(5, 37)).astype(dtype)
    assert_compiles(lambda x: (np.cumsum(x, 0), np.maximum.accumulate(x, 1), np.cumprod(x, 0)), x)


@pytest.mark.parametrize("ufunc", [np.add, np.multiply, np.maximum, np.minimum, np.logaddexp])
def test_values_and_gradients_keep_zeros_and_nans(ufunc):
    def loss(x):
        return sum(np.sum(np.sin(ufunc.accumulate(x, axis)[:4, :4])) for axis in (0, 1))

    x = normal(6, 7)
    x[1, 1], x[2, 5], x[5, 0] = 0, np.nan, np.inf
    assert_compiles(lambda x: (ufunc.accumulate(x, 1), ag.value_and_grad(loss)(x)), x)
    assert ag.stages(ag.grad(loss), x)["numpy"] == ""


@pytest.mark.parametrize("axis", [0, 1, (0, 2), None])
def test_products(axis):
    f = ag.value_and_grad(lambda x: np.sum(np.sin(np.prod(x, axis, keepdims=True))))
    x = normal(3, 6, 2)
    x[1, 1, 1] = 0
    assert_compiles(f, x)
    assert ag.stages(f, x)["numpy"] == ""
