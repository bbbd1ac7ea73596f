"""Ways to look at a function on its way through the compiler."""

import numpy as np

import algrad as ag
from algrad.algebra.trees import leaves_of
from algrad.compiler.pipeline import fused, optimised
from algrad.transforms.jit.objects import Watch
from algrad.transforms.jit.signature import JitCall
from algrad.transforms.jit.tracing import Tracing


def program_of(f, *args):
    return Tracing(JitCall(f, args, {}), Watch()).program


def names(program):
    return [instruction.op.name for instruction in program.instructions]


def routine_of(f, *args):
    return fused(optimised(program_of(f, *args)))


def assert_same(got, want, rtol=None):
    """Equal shapes, dtypes, NaNs and infinities, and numbers equal but for rounding."""
    for a, b in zip(leaves_of(got), leaves_of(want), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if b.dtype.kind in "fc":
            tolerance = rtol or 2000 * np.finfo(b.dtype).eps
            scale = np.abs(b[np.isfinite(b)]).max(initial=0)
            np.testing.assert_allclose(a, b, tolerance, tolerance * min(scale, 10))
        else:
            np.testing.assert_array_equal(a, b)


def assert_compiles(f, *args, rtol=None):
    with np.errstate(all="ignore"):
        assert_same(ag.jit(f)(*args), f(*args), rtol)


def assert_native(f, *args, rtol=None):
    """It compiles to the plain call's results, and leaves no step to NumPy."""
    assert_compiles(f, *args, rtol=rtol)
    assert not ag.stages(f, *args)["numpy"]


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)
