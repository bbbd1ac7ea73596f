"""Called, a scalar type of algrad.numpy converts values. In any other use it is NumPy's class."""

import pickle

import numpy
import pytest
from numpy.testing import assert_array_equal

import algrad as ag
import algrad.numpy as np

X = numpy.array([0.0, 1.7, 2.2])
NAMES = sorted(
    name
    for name, kind in numpy.sctypeDict.items()
    if name in vars(numpy) and numpy.dtype(kind).char in "?bBhHiIlLqQefdFD"
)


@pytest.mark.parametrize("name", NAMES)
def test_each_type_converts_as_numpys_does(name):
    def f(x):
        return getattr(np, name)(x), getattr(np, name)(x[1])

    for found, wanted in zip(
        ag.jvp(f, (X,), (X,))[0], (getattr(numpy, name)(x) for x in (X, X[1]))
    ):
        assert_array_equal(found, wanted, strict=True)


@pytest.mark.parametrize("transform", [lambda f: f, ag.jit])
def test_floats_keep_the_derivative_and_integers_have_none(transform):
    def f(x):
        return x[np.int64(x)].sum() + np.float32(x[1]) * 2 + np.float64([x[0], 3 * x[2]]).sum()

    assert_array_equal(transform(ag.grad(f))(X), [2, 3, 4])


def test_batches_tensors_and_named_sizes_convert_too():
    assert_array_equal(ag.vmap(lambda x: np.int8(x))(X), numpy.int8([0, 1, 2]), strict=True)
    single = np.float32(ag.tensor(X, requires_grad=True))
    assert single.requires_grad and single.dtype == np.float32
    report = ag.check(lambda x: np.float32(x) / np.float32(x.shape[0]), "n")
    assert not report.findings and str(report.output) == "float32[n]"


def test_uncalled_they_are_numpys_own_classes():
    def f(x):
        assert x.dtype.type is np.float64 and np.intp is numpy.intp
        assert isinstance(np.float32(1), np.float32) and np.issubdtype(x.dtype, np.float64)
        assert np.issubdtype(np.int8, np.integer) and np.finfo(np.float32).bits == 32
        return x.astype(np.float32).sum(dtype=np.float64)

    assert_array_equal(ag.grad(f)(X), [1, 1, 1])
    assert pickle.loads(pickle.dumps(np.float32)) is numpy.float32
    assert type(np.int16("12")) is numpy.int16 and np.float64() == 0


def test_a_type_that_was_stored_refuses_with_advice():
    kind = np.float64
    with pytest.raises(TypeError, match="astype"):
        ag.grad(lambda x: kind(x).sum())(X)
