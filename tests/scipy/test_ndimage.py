"""algrad.scipy.ndimage against SciPy, which its functions call on ordinary arrays."""

import numpy as np
import pytest
import scipy.ndimage
from numpy_calls import Call
from operation_cases import complex_, signed, uniform

import algrad as ag
import algrad.numpy
from algrad.scipy import ndimage

MODES = "constant", "grid-constant", "nearest", "reflect", "mirror", "wrap", "grid-wrap"
IMAGE, POINTS = signed(5, 6), uniform(2, 7, low=-2, high=7)
CALLS = [
    Call(ndimage.gaussian_filter, IMAGE, 1.0),
    Call(ndimage.gaussian_filter, complex_(4, 3), (0, 0.7), (0, 2), mode="mirror"),
    Call(ndimage.gaussian_filter, IMAGE, np.array([0.8, 1.3]), 1, radius=2, axes=(1, 0)),
    Call(ndimage.gaussian_filter1d, IMAGE, 0.5, 0, 3, float, "constant", np.array(0.3)),
    Call(ndimage.map_coordinates, IMAGE, POINTS, cval=np.array(0.3)),
    Call(ndimage.map_coordinates, signed(50), signed(1, 2, 3), order=4, mode="reflect"),
    Call(ndimage.map_coordinates, complex_(2, 4, 3), signed(3, 5), order=1, mode="nearest"),
    Call(ndimage.map_coordinates, IMAGE, POINTS, None, 2, "grid-constant", np.array(0.3)),
    Call(ndimage.map_coordinates, IMAGE, POINTS, order=1, mode="wrap"),
]


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_agrees_with_scipy(call):
    call.check()


def test_every_function_is_compared():
    assert {call.function.__name__ for call in CALLS} == set(ndimage.__all__)


def assert_same(name, x, *args, **options):
    got = getattr(ndimage, name)(ag.Graph().variable(x), *args, **options).data
    wanted = getattr(scipy.ndimage, name)(x, *args, **options)
    np.testing.assert_allclose(got, wanted, 1e-12, 1e-12, strict=True)


@pytest.mark.parametrize("mode", MODES)
def test_interpolation_at_pixels_at_halves_and_far_outside(mode):
    for n in 1, 2, 5, 60:
        points = [np.append(np.arange(-3 * n - 20, 3 * n + 20, 0.25), np.nan)]
        for order, prefilter in [(3, False), *((k, True) for k in range(6))]:
            assert_same("map_coordinates", signed(n), points, None, order, mode, 0.7, prefilter)


@pytest.mark.parametrize("mode", MODES)
def test_a_filter_may_be_wider_than_the_image(mode):
    for shape in (1, 2), (3, 40):
        assert_same("gaussian_filter", signed(*shape), 2.5, mode=mode, cval=0.7)


def test_a_ramp_has_its_slope_at_every_pixel():
    ramp, pixels = 3.0 * np.arange(4), np.arange(4.0)[None]
    slopes = ag.grad(lambda at: np.sum(ndimage.map_coordinates(ramp, at, order=1)))(pixels)
    np.testing.assert_array_equal(slopes, np.full((1, 4), 3.0))


def test_the_slope_in_sigma_obeys_the_heat_equation():
    def blurred(sigma, order=0):
        return ndimage.gaussian_filter(signed(30), sigma, order, truncate=9)

    np.testing.assert_allclose(ag.jacobian(blurred)(2.0), 2.0 * blurred(2.0, 2), atol=1e-12)


@pytest.mark.parametrize("radius", [None, 6])
def test_sigma_may_be_mapped_or_compiled(radius):
    def blurred(sigma):
        return ndimage.gaussian_filter(IMAGE, sigma, radius=radius)

    sigmas, compiled = np.array([0.0, 0.5, 1.5]), ag.jit(blurred)
    for got in ag.vmap(blurred)(sigmas), [compiled(sigma) for sigma in sigmas]:
        np.testing.assert_allclose(got, [blurred(sigma) for sigma in sigmas], 1e-12)


def test_an_unknown_sigma_needs_a_radius():
    with pytest.raises(ag.errors.NeedsDataError, match="Pass radius="):
        ndimage.gaussian_filter(IMAGE, ag.Check().variable(np.array(1.0)))


def test_an_image_of_integers_needs_a_floating_output():
    image = np.arange(30, dtype=np.uint8).reshape(5, 6)

    def total(at, **options):
        return np.sum(ndimage.map_coordinates(image, at, order=1, **options))

    with pytest.raises(NotImplementedError, match="output=float"):
        ag.grad(total)(uniform(2, 1))
    np.testing.assert_allclose(ag.grad(total)(uniform(2, 1), output=float), [[6], [1]])
    labels = ag.jit(lambda at: ndimage.map_coordinates(image, at, order=0, cval=-1))
    wanted = scipy.ndimage.map_coordinates(image, POINTS, order=0, cval=-1)
    np.testing.assert_array_equal(labels(POINTS), wanted, strict=True)


def test_output_may_be_an_array():
    def f(x, xp):
        out = xp.zeros(x.shape)
        assert ndimage.gaussian_filter(x, 1.0, output=out, mode="wrap") is out
        return np.sum(out)

    np.testing.assert_allclose(ag.grad(f)(IMAGE, algrad.numpy), np.ones((5, 6)))
    with pytest.raises(TypeError, match="cannot be written into an ndarray"):
        ag.grad(f)(IMAGE, np)
