"""Every function of numpy.fft against NumPy, in every algebra."""

import numpy as np
import pytest
from numpy import fft
from numpy_calls import Call
from operation_cases import complex_, signed

import algrad as ag
import algrad.numpy as anp

X, Z = signed(2, 4, 5), complex_(2, 4, 5)
CALLS = [
    Call(fft.fft, X),
    Call(fft.fft, Z, 3, 1, "ortho"),
    Call(fft.ifft, Z, 7, norm="forward"),
    Call(fft.rfft, X),
    Call(fft.rfft, X, axis=1, norm="forward"),
    Call(fft.rfft, X, 8, norm="ortho"),
    Call(fft.irfft, Z),
    Call(fft.irfft, Z, 5, 1, "ortho"),
    Call(fft.irfft, X, 12, norm="forward"),
    Call(fft.hfft, Z),
    Call(fft.ihfft, X, norm="forward"),
    Call(fft.fft2, Z),
    Call(fft.ifft2, X, (3, -1)),
    Call(fft.rfft2, X, axes=(2, 0)),
    Call(fft.irfft2, Z),
    Call(fft.fftn, X),
    Call(fft.ifftn, Z, (3,), (0,)),
    Call(fft.rfftn, X, norm="ortho"),
    Call(fft.irfftn, Z, (4, 7), (1, 2)),
    Call(fft.fftshift, X),
    Call(fft.ifftshift, Z, -1),
    Call(lambda x: [anp.fft.fftfreq(n, x[0, 0, 0].astype(float)) for n in x.shape], X),
    Call(lambda x: [anp.fft.rfftfreq(n, 0.5) * x[0, 0, 0] for n in x.shape], X),
]


@pytest.mark.parametrize("call", CALLS, ids=repr)
def test_agrees_with_numpy(call):
    call.check()


def test_every_function_of_numpy_is_there_and_is_compared():
    assert set(fft.__all__) == set(anp.fft.__all__)
    assert set(fft.__all__) - {call.function.__name__ for call in CALLS} == {"fftfreq", "rfftfreq"}


def test_a_backward_pass_has_named_sizes():
    c = ag.Check()
    gradient = ag.grad(lambda x: np.sum(fft.irfft(fft.rfft(x) ** 2, x.shape[-1])))
    assert str(gradient(c.variable("float32[b n]"))) == "<Check float32[b n]>"


def test_frequencies_take_the_array_apis_dtype():
    np.testing.assert_array_equal(
        anp.fft.fftfreq(4, dtype="f4"), fft.fftfreq(4).astype("f4"), strict=True
    )
    assert anp.fft.rfftfreq(4, d=0.5, dtype="f4").dtype == np.float32


def test_bad_arguments_are_refused():
    z = ag.Graph().variable(Z)
    with pytest.raises(TypeError, match="rfft needs real numbers"):
        fft.rfft(z)
    with pytest.raises(ValueError, match="at least 1 point"):
        fft.fft(z, 0)
    with pytest.raises(ValueError, match="norm must be"):
        fft.fft(z, norm="unitary")
