"""`algrad.math`, and the drop-in for `cmath`, against the modules that they stand in for."""

import cmath
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import algrad as ag
import algrad.math as am
from algrad.frontends.drop_ins import drop_in_for

UNARY = """acos asin asinh atan atanh cbrt cos cosh degrees erf erfc exp exp2 expm1 fabs gamma
lgamma log log10 log1p log2 radians sin sinh sqrt tan tanh"""
BINARY = "atan2 copysign fmod hypot log pow remainder"
SMOOTH = {
    **{name: lambda m, x, name=name: getattr(m, name)(x) for name in UNARY.split()},
    **{f"{n}(x, 3)": lambda m, x, n=n: getattr(m, n)(9 * x, 3) for n in BINARY.split()},
    **{f"{n}(3, x)": lambda m, x, n=n: getattr(m, n)(3, x) for n in BINARY.split()},
    "acosh": lambda m, x: m.acosh(1 + x),
    "gamma below 0": lambda m, x: m.gamma(-x) + m.lgamma(-x),
    "hypot of three": lambda m, x: m.hypot(x, 2, -x) + m.hypot(-x),
    "dist": lambda m, x: m.dist((x, 1), [2.0, 3 * x]),
    "fsum": lambda m, x: m.fsum(x**k for k in range(4)) + m.fsum(x * np.ones(3)),
    "prod": lambda m, x: m.prod([x, 2, x]),
    "frexp": lambda m, x: m.frexp(9 * x)[0] * m.frexp(9 * x)[1],
    "ldexp": lambda m, x: m.ldexp(x, 3) + m.ldexp(*m.frexp(x)),
    "modf": lambda m, x: m.modf(9 * x)[0] * m.modf(9 * x)[1],
    "nextafter": lambda m, x: m.nextafter(x, 1.0) + m.ulp(x),
    "rounding": lambda m, x: x * (m.floor(-9 * x) + 10 * m.ceil(9 * x) + 100 * m.trunc(-9 * x)),
    "tests": lambda m, x: x * m.isfinite(x) + m.isnan(x) + m.isinf(x) + m.isclose(x, x + 1e-12),
}
POINTS = np.array([0.37, 0.81])


def slope(f, x, h=1e-6):
    return (f(x + h) - f(x - h)) / (2 * h)


@pytest.mark.parametrize("name", SMOOTH)
def test_each_function_has_maths_value_and_its_derivative(name):
    want = [[g(lambda x: SMOOTH[name](math, x), x) for x in POINTS] for g in (call, slope)]
    f = ag.value_and_grad(lambda x: SMOOTH[name](am, x))
    assert_allclose(np.transpose([f(x) for x in POINTS]), want, 1e-7, 1e-8)
    assert_allclose(np.transpose([*map(ag.jit(f), POINTS.tolist())]), want, 1e-7, 1e-8)
    assert_allclose(ag.vmap(f)(POINTS), want, 1e-7, 1e-8)
    assert repr(SMOOTH[name](am, 0.37)) == repr(SMOOTH[name](math, 0.37))


def call(f, x):
    return f(x)


def test_it_has_every_name_of_math():
    assert all(hasattr(am, name) for name in dir(math) if name[0] != "_")
    assert pickle.loads(pickle.dumps(am.exp)) is am.exp


@pytest.mark.parametrize(
    ("name", "args", "error"),
    [
        ("sqrt", (-1.0,), ValueError),
        ("log", (0.0,), ValueError),
        ("log", (2.0, 1), ZeroDivisionError),
        ("acos", (2.0,), ValueError),
        ("pow", (-8.0, 1 / 3), ValueError),
        ("gamma", (-1.0,), ValueError),
        ("exp", (1000.0,), OverflowError),
        ("floor", (math.inf,), OverflowError),
        ("ldexp", (1.0, 2.5), TypeError),
        ("exp", (np.ones(2),), TypeError),
    ],
)
def test_errors_are_those_of_math(name, args, error):
    with pytest.raises(error) as plain:
        getattr(math, name)(*args)
    with pytest.raises(error) as ours:
        ag.grad(lambda x: getattr(am, name)(x, *args[1:]))(args[0])
    assert str(ours.value) == str(plain.value)


@pytest.mark.parametrize("transform", [lambda f: lambda x: ag.vjp(f, x)[0], ag.jit])
def test_it_computes_in_double_precision_and_gives_a_python_float(transform):
    x, single = np.float32(0.1), np.ones(2, np.float32)
    assert_allclose(transform(am.exp)(x), math.exp(x), 1e-15)
    assert transform(lambda x: am.exp(x) * single)(x).dtype == np.float32


def test_steps_are_python_numbers_where_contents_are_known():
    def f(x):
        assert type(am.floor(x)) is int and type(am.isnan(x)) is type(am.isclose(x, 1)) is bool
        return [x, x * x][am.floor(x)]

    assert ag.grad(f)(1.5) == 3


def test_fsum_keeps_every_digit():
    terms = np.array([1e100, 1.0, -1e100, 1e-100, 1e50, -1.0, -1e50])
    for f in ag.value_and_grad(am.fsum), ag.jit(ag.value_and_grad(am.fsum)):
        total, slopes = f(terms)
        assert total == 1e-100 and slopes.tolist() == [1] * 7
    assert ag.vmap(am.fsum)(np.stack([terms, -terms])).tolist() == [1e-100, -1e-100]


def test_isclose_and_remainder_at_their_edges():
    numbers = [0.0, 1e-12, 1.0, 1 + 5e-10, 2.5, 3.0, -7.5, 1e17, math.inf, math.nan]
    pairs = np.array([(a, b) for a in numbers for b in numbers])
    with np.errstate(invalid="ignore"):
        assert ag.vmap(am.isclose)(*pairs.T).tolist() == [math.isclose(*p) for p in pairs]
    pairs = pairs[np.isfinite(pairs[:, 0]) & (pairs[:, 1] > 0)]
    assert ag.vmap(am.remainder)(*pairs.T).tolist() == [math.remainder(*p) for p in pairs]


def test_a_dry_run_takes_values_and_named_sizes():
    report = ag.check(lambda x: x * am.exp(x[0]) / am.sqrt(x.shape[0]), "n")
    assert report.complete and str(report.output) == "float64[n]"


COMPLEX = "acos acosh asin asinh atan atanh cos cosh exp log log10 phase sin sinh sqrt tan tanh"
OF_COMPLEX = {
    **{name: lambda m, z, name=name: getattr(m, name)(z) for name in COMPLEX.split()},
    "of a negative real": lambda m, z: m.sqrt(-z.real) + m.log(-z.real, 2),
    "polar": lambda m, z: m.rect(*m.polar(z)) * m.isfinite(z) * m.isclose(z, z),
}


@pytest.mark.parametrize("name", OF_COMPLEX)
def test_cmath(name):
    def f(x, m=cmath):
        y = OF_COMPLEX[name](m, x * (1 + 2j))
        return y.real + 2 * y.imag

    ours = ag.value_and_grad(lambda x: f(x, drop_in_for(cmath)))
    assert_allclose([ours(0.4), ag.jit(ours)(0.4)], [(f(0.4), slope(f, 0.4))] * 2, 1e-7, 1e-8)
