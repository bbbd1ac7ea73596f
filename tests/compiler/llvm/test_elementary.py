"""The inline functions against wider arithmetic, on every target that this machine can run."""

import ctypes
import math
from functools import cache

import mpmath
import numpy as np
import pytest

from algrad.compiler.llvm import engine
from algrad.compiler.llvm.elementary import FUNCTIONS, LIBM, ULPS, libm, power_of
from algrad.compiler.llvm.ir import I64, PTR, Module, element_of, load, store
from algrad.compiler.llvm.targets import Target, host, runnable

DTYPES = [np.float32, np.float64]
BINARY = {"pow", "logaddexp", "atan2", "hypot"}
SAMPLES = 2000
REFERENCES = {
    "sigmoid": lambda x: np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x))),
    "sech2": lambda x: 1 / np.cosh(x) ** 2,
}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def mapping(function, dtype, lanes, target=None):
    """A module that applies a function to arrays. An argument with one lane is broadcast."""
    module, element = Module(target), element_of(dtype)
    f = module.function("map", {"x": PTR, "y": PTR, "out": PTR, "n": I64})
    with f.loop(0, f["n"], max(lanes)) as loop:
        arguments = [load(f[name], element, loop.index, n) for name, n in zip("xy", lanes)]
        store(f["out"], function(*arguments), loop.index)
    return module


def apply(function, arguments, lanes, target=None):
    size = arguments[0].size
    padded = [np.resize(argument, size + max(lanes)) for argument in arguments]
    out = np.empty_like(padded[0])
    code = engine.compile(mapping(function, out.dtype, lanes, target))
    run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 3, ctypes.c_int64)(code.address("map"))
    run(padded[0].ctypes.data, padded[-1].ctypes.data, out.ctypes.data, size)
    return out[:size]


def special(dtype):
    info = np.finfo(dtype)
    whole = 1 / info.eps
    sizes = [0, info.smallest_subnormal, info.tiny, info.eps, 0.5, 1 - info.epsneg, 1, 1 + info.eps]
    sizes += [1.5, 2, 3, whole - 0.5, whole + 1, 2 * whole - 1, 2 * whole, info.max, np.inf]
    return np.array([*sizes, *(-float(size) for size in sizes), -0.0, np.nan], dtype)


def unary_samples(dtype, rng):
    """Every size of number, and more where a reduction or the format is at its limit."""
    info, n = np.finfo(dtype), SAMPLES
    ends = np.log([float(info.max), float(info.tiny), float(info.smallest_subnormal)])
    turns = np.concatenate([np.arange(n), np.exp2(rng.uniform(0, 32, n)).round()])
    sizes = [
        abs(np.frombuffer(rng.bytes(n * info.bits // 8), dtype)),
        *(rng.uniform(0, top, n) for top in (1, 2, 5, 40, -1.1 * ends[2])),
        np.exp2(rng.uniform(-60, 35, n)),
        1 + rng.choice([-1, 1], n) * np.exp2(rng.uniform(-53, 0, n)),
        *(abs(end) / k + rng.uniform(-2, 2, n // 4) for end in ends for k in (1, 2)),
        rng.uniform(0, 4, n) * float(info.tiny),
        rng.uniform(0, 1, n) * float(info.max),
        turns * np.arccos(np.longdouble(0)),
    ]
    sizes = np.concatenate([size.astype(dtype) for size in sizes])
    return np.concatenate([special(dtype), sizes, -sizes])


def binary_samples(dtype, rng):
    x = unary_samples(dtype, rng)
    span = -1.05 * math.log(np.finfo(dtype).smallest_subnormal)
    in_range = rng.uniform(-span, span, x.size) / np.log(abs(x))
    pairs = [
        [grid.ravel() for grid in np.meshgrid(special(dtype), special(dtype))],
        (x, rng.permutation(x)),
        (x, x + rng.normal(size=x.size)),
        (x, np.where(x < 0, in_range.round(), in_range)),
        (rng.uniform(-1, 1, SAMPLES), rng.integers(0, 128, SAMPLES)),
    ]
    return [np.concatenate(side).astype(dtype) for side in zip(*pairs)]


@cache
def samples(name, dtype):
    rng = np.random.default_rng(0)
    return binary_samples(dtype, rng) if name in BINARY else [unary_samples(dtype, rng)]


@cache
def truth(name, dtype):
    wider = np.float64 if dtype is np.float32 else np.longdouble
    if np.finfo(wider).eps >= np.finfo(dtype).eps:
        pytest.skip("this platform has nothing wider than a double")
    if name == "logaddexp":
        a, b = samples(name, dtype)
        return np.maximum(a, b) + np.logaddexp(0, np.where(a == b, 0, -abs(a - b)).astype(wider))
    reference = REFERENCES.get(name) or getattr(np, name)
    return reference(*(argument.astype(wider) for argument in samples(name, dtype)))


def errors(name, dtype, got):
    """In ulps. A wrong NaN, infinity or sign is infinitely wrong."""
    exact, info = truth(name, dtype), np.finfo(dtype)
    rounded, size = exact.astype(dtype), abs(exact)
    signs_agree = np.signbit(got) == np.signbit(exact)
    if name == "logaddexp":
        size, signs_agree = np.maximum(size, abs(np.maximum(*samples(name, dtype)))), True
    unit = np.ldexp(exact.dtype.type(info.eps), np.frexp(np.maximum(size, info.tiny))[1] - 1)
    error = np.where(np.isinf(rounded) & (got == rounded), 0, abs(got - exact) / unit)
    error = np.where(signs_agree & ~np.isnan(error), error, np.inf)
    return np.where(np.isnan(got) & np.isnan(exact), 0, error)


def inline(name, dtype, lanes, target=None):
    arguments = samples(name, dtype)
    return apply(FUNCTIONS[name], arguments, [lanes] * len(arguments), target)


@pytest.mark.parametrize("target", runnable())
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_stated_bound_holds_over_the_whole_range(name, dtype, target):
    target = runnable()[target]
    error = errors(name, dtype, inline(name, dtype, target.lanes(np.finfo(dtype).bits), target))
    assert error.max() <= ULPS[name], [x[error.argmax()] for x in samples(name, dtype)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_result_does_not_depend_on_the_lanes_beside_it(name, dtype):
    alone = inline(name, dtype, 1)
    for lanes in (3, 16):
        np.testing.assert_array_equal(inline(name, dtype, lanes), alone)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("lanes", [(1, 4), (4, 1)])
@pytest.mark.parametrize("name", ["pow", "logaddexp"])
def test_a_scalar_argument_is_broadcast(name, lanes, dtype):
    arguments = [x[:4000] for x in samples(name, dtype)]
    spread = [x[:: 4 // n].repeat(4 // n) for x, n in zip(arguments, lanes)]
    for target in runnable().values():
        expected = apply(FUNCTIONS[name], spread, (4, 4), target)
        np.testing.assert_array_equal(apply(FUNCTIONS[name], arguments, lanes, target), expected)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_scalar_base_prepared_apart_gives_the_same_powers(dtype):
    x, y = (argument[:4000] for argument in samples("pow", dtype))
    for target in runnable().values():
        got = apply(lambda x, y: power_of(x)(y), [x, y], (1, 4), target)
        np.testing.assert_array_equal(got, apply(FUNCTIONS["pow"], [x, y], (1, 4), target))


@pytest.mark.parametrize("dtype", DTYPES)
def test_results_that_a_reader_expects_to_be_exact_are(dtype):
    def at(name, *arguments):
        arrays = [np.array(argument, dtype) for argument in arguments]
        return apply(FUNCTIONS[name], arrays, [4] * len(arrays)).tolist()

    assert at("exp", [0, -np.inf]) == at("sech2", [0, np.inf]) == [1, 0]
    assert at("cos", [0]) == at("cosh", [0]) == [1]
    assert at("log", [1]) == [0]
    assert at("tanh", [30, -np.inf]) == [1, -1]
    assert at("expm1", [-50, -np.inf]) == [-1, -1]
    assert at("sigmoid", [-np.inf, 0, 50]) == [0, 0.5, 1]
    assert at("pow", [2] * 100, range(-50, 50)) == [2.0**k for k in range(-50, 50)]


@pytest.mark.skipif(not host().triple.startswith("x86_64"), reason="needs LLVM's x86 back end")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_avx512_code_is_in_whole_vectors(name):
    target = Target(host().triple, "skylake-avx512", "+avx,+avx2,+fma,+avx512f")
    text = engine.assembly(
        mapping(FUNCTIONS[name], np.float64, [8] * (1 + (name in BINARY)), target)
    )
    assert "zmm" in text
    assert ("call" in text) == (name in ("sin", "cos"))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", sorted(LIBM))
def test_libm_calls_the_function_of_that_name_on_each_lane(name, dtype):
    x = np.linspace(0.1, 0.9, 7, dtype=dtype) + (name == "acosh")
    arguments = [x, x[::-1]] if name in BINARY else [x]
    reference = {"exp2": lambda x: 2**x, "pow": pow, "log2": lambda x: mpmath.log(x, 2)}
    reference = reference.get(name) or getattr(mpmath, name)
    expected = [float(reference(*map(float, point))) for point in zip(*arguments)]
    for lanes in (1, 4):
        got = apply(lambda *xs: libm(name, *xs), arguments, [lanes] * len(arguments))
        np.testing.assert_allclose(got, expected, rtol=8 * np.finfo(dtype).eps)


def test_libm_refuses_a_name_that_c_lacks():
    with pytest.raises(ValueError, match="sigmoid is none"):
        mapping(lambda x: libm("sigmoid", x), np.float64, [1])
