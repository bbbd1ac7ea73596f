"""algrad.scipy.interpolate against SciPy, whose classes these are on ordinary arrays."""

import copy
import itertools
import pickle

import numpy as np
import pytest
import scipy.interpolate
import scipy.sparse.linalg
from numpy_calls import Call
from operation_cases import complex_, signed, uniform

import algrad as ag
import algrad.numpy
from algrad.scipy import interpolate
from algrad.scipy.interpolate import (
    CubicHermiteSpline,
    CubicSpline,
    PchipInterpolator,
    RegularGridInterpolator,
    interp1d,
)


def knots(n, seed=0):
    """Uneven points from -1 to 4."""
    x = np.cumsum(uniform(n, low=0.4, seed=seed))
    return 5 * (x - x[0]) / (x[-1] - x[0]) - 1


X, Y, INSIDE, AROUND = knots(6), signed(6), uniform(2, 2, high=3), uniform(7, low=-3, high=6)
GRID, VALUES, POINTS = (knots(6), knots(7)), signed(6, 7), uniform(5, 2, high=3)
EXACT = {"solver": scipy.sparse.linalg.spsolve}  # SciPy's own choice stops at 1e-5
KINDS = "linear", "nearest", "nearest-up", "previous", "next", "zero", "slinear", "quadratic"
KINDS += "cubic", 4, 5


def at(kind, points, *args, **options):
    return kind(*args, **options)(points)


def calculus(x, y, t, limits, **options):
    f = CubicSpline(x, y, **options)
    return f(t, 1), f.derivative(2)(t), f.antiderivative(2)(t), f.integrate(*limits), f.c


def periodic(x, y, t, limits):
    f = CubicSpline(x, np.concatenate([y[:-1], y[:1]]), bc_type="periodic")
    return f(t), f.integrate(*limits)


TCK = scipy.interpolate.splrep(X, Y)
SURFACE = scipy.interpolate.RectBivariateSpline(*GRID, VALUES, kx=3, ky=2).tck


def curve(x, c, *args):
    return interpolate.splev(x, (TCK[0], c, 3), *args)


def surface(x, y, c, *args):
    return interpolate.bisplev(x, y, (*SURFACE[:2], c, 3, 2), *args)


CALLS = [
    Call(curve, INSIDE, TCK[1]),
    Call(surface, np.sort(AROUND), np.array([0.3, 2.0]), SURFACE[2]),
    Call(at, CubicSpline, AROUND, X, Y),
    Call(at, CubicSpline, INSIDE, X, complex_(2, 6, 3), 1, ("natural", (1, signed(2, 3)))),
    Call(at, CubicSpline, AROUND, X, Y, bc_type=((2, np.array(0.3)), "clamped"), extrapolate=False),
    Call(calculus, X, signed(2, 6), INSIDE, np.array([4.5, 0.3]), axis=-1),
    Call(periodic, X, signed(6, 2), AROUND, np.array([-7.0, 5.2])),
    Call(at, PchipInterpolator, AROUND, X, signed(6, 3)),
    Call(at, CubicHermiteSpline, np.array(0.4), X, Y, signed(6, seed=1)),
    Call(at, interp1d, INSIDE, X[[2, 0, 1, 5, 4, 3]], Y),
    Call(at, interp1d, AROUND, X, signed(2, 6), bounds_error=False, fill_value=(0.5, signed(2))),
    Call(at, interp1d, AROUND, X, Y, "previous", fill_value="extrapolate"),
    Call(at, interp1d, AROUND, X, complex_(6, 2), "quadratic", 0, fill_value="extrapolate"),
    Call(at, RegularGridInterpolator, POINTS, (X[::-1].copy(), GRID[1]), signed(6, 7, 2)),
    Call(at, RegularGridInterpolator, (AROUND, 0.5), GRID, VALUES, "cubic", False, None, **EXACT),
    Call(at, RegularGridInterpolator, POINTS, GRID, VALUES, "pchip"),
    Call(interpolate.interpn, GRID, VALUES, 2 * POINTS, "nearest", False, np.array(0.2)),
]


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_agrees_with_scipy(call):
    call.check()


def assert_same(name, data, points, *args, call=None, **options):
    """With tracked values, and with plain ones that meet tracked points."""
    (x, y), ours, call, g = data, getattr(interpolate, name), call or {}, ag.Graph()
    wanted = getattr(scipy.interpolate, name)(x, y, *args, **options)(points, **call)
    for got in (
        ours(x, g.variable(y), *args, **options)(points, **call),
        ours(x, y, *args, **options)(g.variable(points), **call),
    ):
        got = got.data if isinstance(got, ag.Value) else got
        np.testing.assert_allclose(got, wanted, 1e-10, 1e-10, strict=True)


def edges(x):
    return np.concatenate([x, (x[1:] + x[:-1]) / 2, [-9, 9, np.nan]])


def test_fitpacks_splines_at_knots_between_them_and_outside():
    g, points = ag.Graph(), np.sort(edges(X)[:-1])
    for der, ext in itertools.product(range(4), [0, 1, 3]):
        got = curve(g.variable(points), TCK[1], der, ext).data
        np.testing.assert_allclose(got, curve(points, TCK[1], der, ext), 1e-10, 1e-10)
    for x, y, *orders in itertools.product([points, 0.5], [points, 4.0], range(3), range(2)):
        got = surface(x, y, g.variable(SURFACE[2]), *orders).data
        np.testing.assert_allclose(
            got, surface(x, y, SURFACE[2], *orders), 1e-10, 1e-10, strict=True
        )
    with pytest.raises(ValueError, match="outside"):
        curve(g.variable(points), TCK[1], 0, 2)


@pytest.mark.parametrize("n", [2, 3, 4, 7])
def test_cubics_with_few_knots_and_any_ends(n):
    x, y = knots(n), signed(n)
    for ends in itertools.product(["not-a-knot", "clamped", "natural", (2, 0.7)], repeat=2):
        assert_same("CubicSpline", (x, y), edges(x), bc_type=ends)
    for nu in range(5):
        assert_same("PchipInterpolator", (x, np.rint(y)), edges(x), call={"nu": nu})
    assert_same("CubicSpline", (x, np.append(y[1:], y[1])), edges(x), bc_type="periodic")


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_at_knots_between_them_and_outside(kind):
    missing = np.where(np.arange(6) == 2, np.nan, Y)
    for y, fill in itertools.product([Y, missing, signed(2, 6)], ["extrapolate", (1.5, 2.5)]):
        assert_same("interp1d", (X, y), edges(X), kind, bounds_error=False, fill_value=fill)
    f = interp1d(X, Y, kind, fill_value="extrapolate")
    np.testing.assert_allclose(ag.jit(f)(edges(X)), f(edges(X)), 1e-10, 1e-10)


def test_a_repeated_knot_makes_a_step():
    x, y = np.array([0, 1, 1, 2]), signed(4)
    for values in y, y[None]:
        assert_same("interp1d", (x, values), np.array([0, 0.5, 1, 1.5, 2]))


@pytest.mark.parametrize("method", ["linear", "nearest", "slinear", "quintic", "cubic_legacy"])
def test_each_method_on_grid_lines_and_outside(method):
    points = np.stack(np.meshgrid(edges(GRID[0])[::2], edges(GRID[1])[1::2]), -1)
    points = np.nan_to_num(points) if method == "cubic_legacy" else points  # or SciPy raises
    options = EXACT if method in ("slinear", "quintic") else {}
    for fill in None, 0.5:
        assert_same(
            "RegularGridInterpolator", (GRID, VALUES), points, method, False, fill, **options
        )


def test_a_grid_gives_derivatives_and_may_have_an_axis_of_one_point():
    name = "RegularGridInterpolator"
    assert_same(name, (GRID, VALUES), POINTS, "cubic", call={"nu": (2, 1)}, **EXACT)
    assert_same(name, (GRID, VALUES), POINTS[0], call={"method": "cubic_legacy"})
    assert_same(name, ((X, [2.0]), Y[:, None]), POINTS, "linear", False, None)


def test_a_line_has_its_slope_at_every_knot():
    for f in interp1d(X, 3 * X), interp1d(X, 3 * X, fill_value="extrapolate"):
        np.testing.assert_allclose(ag.vmap(ag.grad(f))(X), 3)


def test_on_plain_data_it_is_scipys_class():
    f = pickle.loads(pickle.dumps(copy.deepcopy(CubicSpline(X, X**2 - 4))))
    assert isinstance(f, scipy.interpolate.CubicSpline)
    assert f.roots(extrapolate=False) == pytest.approx([2])
    assert ag.grad(f.derivative())(0.3) == pytest.approx(2)
    assert ag.grad(lambda b: f.integrate(0, b))(3.0) == pytest.approx(5)

    def with_constants(t):
        x = algrad.numpy.linspace(0, 3, 5)
        return t * CubicSpline(x, x - 2).roots()[0]

    assert ag.grad(with_constants)(1.0) == pytest.approx(2)


def test_on_values_it_passes_for_that_class_and_refuses_what_it_lacks():
    f = CubicSpline(X, ag.Graph().variable(Y))
    assert isinstance(f, CubicSpline) and isinstance(f, scipy.interpolate.PPoly)
    with pytest.raises(NotImplementedError, match=r"CubicSpline\.roots is not supported"):
        f.roots()


@pytest.mark.parametrize("kind", [CubicSpline, interp1d])
def test_a_later_write_to_the_data_does_not_reach_it(kind):
    def f(y):
        x, y = X.copy(), y.copy()
        curve = kind(x, y)
        x[:], y[:] = 0, 0
        return curve(X[2])

    np.testing.assert_allclose(ag.grad(f)(Y), np.eye(6)[2], atol=1e-12)


@pytest.mark.parametrize(
    "transform", [lambda f: f, ag.jit, lambda f: lambda t: ag.vmap(f)(t[None])]
)
@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda t: interp1d(X, Y)(10 * t), "outside the interpolation range"),
        (lambda t: interpolate.interpn(GRID, VALUES, [t, 10 * t])[0], "out of bounds"),
        (lambda t: CubicSpline([0, 2 * t, 1], Y[:3])(0.5), "strictly increasing"),
        (lambda t: CubicSpline(X, t * Y, bc_type="periodic")(0.5), "same first and last"),
    ],
)
def test_checks_on_contents_hold_in_every_transform(transform, f, message):
    with pytest.raises(ValueError, match=message):
        transform(ag.grad(f))(np.float64(1))


def test_a_compiled_check_runs_on_every_call():
    slope = ag.jit(ag.grad(interp1d(X, 2 * X)))
    assert slope(1.0) == pytest.approx(2)
    with pytest.raises(ValueError, match="outside the interpolation range"):
        slope(5.0)
    assert slope(3.0) == pytest.approx(2)


def test_a_table_compiles_whole():
    for f in CubicSpline(X, Y), interp1d(X, Y), interp1d(X, Y, "cubic"):
        assert ag.stages(ag.value_and_grad(f), 1.0)["numpy"] == ""
