"""Complex numbers in machine code, against NumPy."""

import itertools

import mpmath
import numpy as np
import pytest
from compiled import assert_compiles, assert_native, assert_same
from numpy.testing import assert_allclose, assert_array_equal

import algrad as ag

RNG = np.random.default_rng(0)


def sample(*shape):
    return RNG.normal(size=shape) + 1j * RNG.normal(size=shape)


def grid(numbers, dtype):
    return np.array([complex(*pair) for pair in itertools.product(numbers, repeat=2)], dtype)


UNARY = """negative square reciprocal conj real imag abs sign exp exp2 expm1 log log2 log10 log1p
    sqrt sin cos tan sinh cosh tanh angle isnan isinf isfinite"""
MODERATE = [0.0, -0.0, 1e-9, -0.3, 0.6, 0.8, 1.0, -1.0, 2.5, -7.0, 30.0]
DTYPES = pytest.mark.parametrize("dtype", [np.complex64, np.complex128])


def assert_close(got, want, ulps):
    """Each is near relative to its modulus, or neither is finite."""
    assert got.dtype == want.dtype
    is_finite = np.isfinite(want)
    assert_array_equal(np.isfinite(got), is_finite)
    if want.dtype.kind == "b":
        return assert_array_equal(got, want)
    limits = np.finfo(want.dtype)
    assert_allclose(got[is_finite], want[is_finite], ulps * limits.eps, 4 * limits.tiny)


@DTYPES
@pytest.mark.parametrize("name", UNARY.split())
def test_functions_agree_with_numpy_on_both_sides_of_their_cuts(name, dtype):
    f, z = getattr(np, name), grid(MODERATE, dtype)
    z = z[abs(z) > 0.1] if name == "log1p" else z  # NumPy's own loses every digit near 0
    with np.errstate(all="ignore"):
        assert_close(ag.jit(f)(z), f(z), 40 if name == "exp2" else 10)
    assert not ag.stages(f, z)["numpy"]


@DTYPES
@pytest.mark.parametrize("f", [np.abs, np.sqrt, np.log, np.sign, lambda z: (2 + 3j) * 1e-3 / z])
def test_extreme_moduli_neither_overflow_nor_vanish(f, dtype):
    limits = np.finfo(dtype)
    z = grid([limits.tiny * 4, -1e-20, 1.0, -1e25, limits.max / 4], dtype)
    assert_close(ag.jit(f)(z), f(z), 10)


@pytest.mark.parametrize("f", [np.abs, np.exp, np.sqrt, np.log, np.tanh, np.isnan, np.square])
def test_what_is_not_finite_stays_so(f):
    z = grid([0.0, 1.0, -2.0, np.inf, -np.inf, np.nan], complex)
    with np.errstate(all="ignore"):
        assert_close(ag.jit(f)(z), f(z), 10)


def test_the_exponential_is_finite_wherever_its_parts_are():
    z = np.array([710 + 0.8j, -800 + 1j])
    exact = np.array([complex(mpmath.exp(x)) for x in z])  # on Windows, NumPy's overflows
    assert_allclose(ag.jit(np.exp)(z).view(float), exact.view(float), 1e-14)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sqrt(-x * (1 + 0j)),
        lambda x: np.sqrt(-(x + 0j)),
        lambda x: np.sqrt(1 - (2 * np.sin(x + 0j)) ** 2),
        lambda x: np.log((x + 0j) / -2),
        lambda x: np.angle(np.conj(-x + 0j)),
    ],
)
def test_a_real_argument_lands_on_numpys_side_of_a_cut(f):
    assert_native(f, np.array([1.0, 2.0, 4.0, -2.0]))


@DTYPES
@pytest.mark.parametrize("f", [np.add, np.subtract, np.multiply, np.divide, np.power, np.equal])
def test_binary_operations_and_their_promotions(f, dtype):
    z, x = sample(5, 40).astype(dtype), RNG.normal(size=40).astype(np.float32)
    assert_native(lambda z, x, c: [f(z, z[0]), f(z, x), f(x, z), f(z, c), f(2.5, z)], z, x, 1 - 2j)


def test_powers():
    z = np.append(sample(9), 0)
    assert_native(lambda z: [z**p for p in (0, 1, 2, 3, 7, 0.5, 2.5, 20)], z)
    assert_native(lambda z: [z**p for p in (-1, -4, -0.5, 1j)], z[:-1])


def writes(z):
    y = z.copy()
    y[1:, ::2] = z[:-1, 1::2].real
    y[[0, 2], 1] += 1j * z[0, :2]
    return y


def recurs(z):
    def step(u, row):
        return np.tanh(u * row + 0.1j), abs(u)

    last, sizes = ag.scan(step, z[0], z)
    return last * sizes


def iterates(z):
    def step(w):
        return ag.cond(w[0].real > 0, lambda w: w * z[1] * 3, lambda w: 2j * w + z[2], w)

    return ag.while_loop(lambda w: np.sum(abs(w)) < 500, step, z[0])


PROGRAMS = {
    "layouts": lambda z: np.concatenate([z.T[::-1].reshape(3, -1), (2 * z)[:2].reshape(3, -1)], 1),
    "indexing": lambda z: np.where(z.real > 0, z[[1, 1, 0, 5, 2, 3]], 0),
    "writes": writes,
    "reductions": lambda z: z.sum(0) + z.mean() + np.cumsum(z, 1) + z.var() + np.linalg.norm(z),
    "products": lambda z: z @ z.conj().T + z.real @ z + z @ z.imag + np.vdot(z, z) * z[0],
    "solves": lambda z: np.linalg.solve(z, z[0] ** 2) + np.linalg.inv(z[:3, :3]).sum(),
    "conversions": lambda z: z.astype(np.complex64).astype(complex) * z.astype(bool) * 0 + z,
    "scan": recurs,
    "while_loop and cond": iterates,
    "checkpoint": ag.checkpoint(lambda z: np.exp(z) / (3 + z)),
    "fourier": lambda z: np.fft.ifft2(np.fft.fft2(z) * z, norm="ortho") + np.fft.irfft(z, 6),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_and_their_gradients_are_machine_code(name):
    f, z = PROGRAMS[name], np.random.default_rng(1).normal(size=(6, 12)).view(complex)
    assert_native(f, z, rtol=1e-11)
    assert_native(ag.grad(lambda z: np.sum(abs(f(z) + 1) ** 2)), z, rtol=1e-10)


def test_running_products():
    z = sample(3, 7)
    assert_native(lambda z: [z.cumprod(1), z.prod(0), z.prod()], z)
    assert_compiles(ag.grad(lambda z: abs(z.prod(1)).sum()), z)


def test_what_has_no_rule_gets_whole_arrays_from_numpy():
    def f(z):
        return np.arcsin(2 * z.T)[::2] + np.linalg.det(z) * np.sort(z[0]), z[1], z[0, 0]

    assert_compiles(f, sample(4, 4))
    assert_compiles(lambda z: 2 * z + 1, sample(3).astype(np.clongdouble))


def test_python_numbers_stay_python_numbers():
    found = ag.jit(lambda c, x: (c * c, abs(c), c.imag, c * x))(3 + 4j, np.ones(2, np.float32))
    assert found[:3] == (-7 + 24j, 5, 4) and found[3].dtype == np.complex64


def test_zero_wins():
    def f(z):
        return np.sum(abs(np.where(z == 0, 0, 1 / z)))

    with np.errstate(all="ignore"):
        assert_same(ag.jit(ag.grad(f))(np.array([0, 2 + 0j])), np.array([0, -0.25 + 0j]))
