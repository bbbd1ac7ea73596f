"""algrad.scipy.signal against SciPy, which its functions call on ordinary arrays."""

import itertools

import numpy as np
import pytest
import scipy.signal
from numpy_calls import Call
from operation_cases import complex_, signed

import algrad as ag
from algrad.scipy import signal

MODES = "full", "same", "valid"
B, A = signed(3), np.array([2.0, -0.7, 0.3, 0.1])
CALLS = [
    Call(signal.convolve, signed(7), signed(4), "same"),
    Call(signal.convolve, signed(2, 3, 5), complex_(2, 2, 2), method="direct"),
    Call(signal.correlate, complex_(3), complex_(6), "same", "fft"),
    Call(signal.convolve2d, signed(5, 6), signed(2, 3), "valid"),
    Call(signal.convolve2d, signed(6, 5), signed(4, 2), "same", fillvalue=np.array(0.5)),
    Call(signal.correlate2d, signed(4, 5), signed(2, 2), "same", "symm"),
    Call(signal.fftconvolve, signed(2, 6), signed(1, 3), "valid", axes=1),
    Call(signal.lfilter, B, A, signed(7)),
    Call(signal.lfilter, signed(5), np.array([2.0]), signed(3, 2), 0),
    Call(signal.lfilter, B, A, complex_(2, 5, 2), 1, signed(1, 3, 2)),
    Call(signal.lfilter, B, A, signed(2), zi=signed(3)),
]


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_agrees_with_scipy(call):
    call.check()


def test_every_function_is_compared():
    assert {call.function.__name__ for call in CALLS} == set(signal.__all__)


def assert_same_outcome(name, *args, **options):
    values = [ag.Graph().variable(args[0]), *args[1:]]
    try:
        wanted = getattr(scipy.signal, name)(*args, **options)
    except ValueError:
        with pytest.raises(ag.ShapeError):
            getattr(signal, name)(*values, **options)
    else:
        got = getattr(signal, name)(*values, **options).data
        np.testing.assert_allclose(got, wanted, 1e-10, 1e-12, strict=True)


@pytest.mark.parametrize("mode", MODES)
def test_every_parity_and_order_of_sizes(mode):
    for first, second in itertools.product([(1, 1), (1, 4), (2, 3), (5, 2), (6, 7)], repeat=2):
        x, kernel = signed(*first), complex_(*second, seed=1)
        for name, method in itertools.product(["convolve", "correlate"], ["direct", "fft"]):
            assert_same_outcome(name, x, kernel, mode, method)
            assert_same_outcome(name, x[0], kernel[0], mode, method)
        for name, edge in itertools.product(
            ["convolve2d", "correlate2d"], ["fill", "wrap", "symm"]
        ):
            assert_same_outcome(name, x, kernel, mode, edge)
        assert_same_outcome("convolve2d", x, kernel, mode, fillvalue=2)
        for axes in None, 0, [-1]:
            assert_same_outcome("fftconvolve", x, kernel, mode, axes)


def test_a_large_kernel_compiles():
    Call(signal.convolve2d, signed(12, 11), signed(10, 9), "same").without("derivatives").check()


def test_integers_stay_exact():
    x, kernel = np.array([[2**55 + 1, 3], [5, 7]]), np.array([[1, 2], [3, 4]])
    for f in signal.convolve, signal.convolve2d:
        np.testing.assert_array_equal(ag.jit(f)(x, kernel), f(x, kernel), strict=True)


def test_a_missing_pixel_spoils_only_its_neighbours():
    x, kernel = signed(6, 6), signed(3, 3)
    x[2, 5] = np.nan
    assert_same_outcome("convolve2d", x, kernel, "valid")
    slope = ag.grad(lambda k: np.sum(signal.convolve2d(x, k, "valid")[:, :3]))(kernel)
    np.testing.assert_allclose(
        slope, scipy.signal.convolve2d(x[:, :5], np.ones((4, 3)), "valid")[::-1, ::-1]
    )


def test_a_sharp_filter_of_high_order_has_scipys_digits():
    b, a = scipy.signal.butter(10, 0.02)
    np.testing.assert_array_equal(
        ag.jit(signal.lfilter)(b, a, x := signed(500)), signal.lfilter(b, a, x)
    )


def test_a_signal_filtered_in_blocks_has_the_same_gradient():
    x = signed(9)

    def in_blocks(a):
        first, state = signal.lfilter(B, a, x[:4], zi=np.zeros(3))
        return np.sum(first**2) + np.sum(signal.lfilter(B, a, x[4:], zi=state)[0] ** 2)

    whole = ag.grad(lambda a: np.sum(signal.lfilter(B, a, x) ** 2))(A)
    np.testing.assert_allclose(ag.grad(in_blocks)(A), whole, 1e-12)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: signal.convolve(x, x, "middle"), "mode is"),
        (lambda x: signal.convolve(x, x[None]), "as many axes"),
        (lambda x: signal.convolve2d(x, x), "needs matrices"),
        (lambda x: signal.lfilter(x, [0.0, 1.0], x), r"a\[0\] must not be zero"),
        (lambda x: signal.lfilter(x, x, x, zi=x), "state has 2 elements, but zi has 3"),
    ],
)
def test_bad_arguments(f, message):
    with pytest.raises(ValueError, match=message):
        ag.grad(lambda x: np.sum(f(x)))(B)


def test_another_function_leads_to_these():
    with pytest.raises(NotImplementedError, match=r"(?s)scipy.signal.medfilt.*lfilter"):
        ag.grad(lambda x: np.sum(signal.medfilt(x)))(B)
