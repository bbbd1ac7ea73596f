"""FFTs call NumPy's own C loops, so this also checks what is assumed about those."""

import numpy as np
import pytest
from compiled import assert_native

import algrad as ag

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_each_transform_on_each_axis_with_each_norm(name, dtype):
    transform, x = getattr(np.fft, name), RNG.normal(size=(3, 8, 17)).astype(dtype)

    def f(x):
        z = x if name in ("rfft", "ihfft") else x + 1j * x[::-1]
        norms = "backward", "ortho", "forward"
        ys = [transform(z, axis=axis, norm=norm) for axis, norm in enumerate(norms)]
        return ys, [transform(x[0, ::2, ::-1], n) for n in (1, 6, 21)], transform(x[0, 0])

    assert_native(f, x)


@pytest.mark.parametrize("shape", [(200, 150), (5, 70, 64), (30_000,)])
def test_large_transforms_are_shared_among_threads(shape):
    assert_native(
        lambda x: (np.fft.fftn(x), np.fft.irfftn(np.fft.rfftn(x))), RNG.normal(size=shape)
    )


def test_integers_and_repeated_rows():
    assert_native(lambda x: np.fft.fft(np.broadcast_to(x, (4, 6))), np.arange(6))
    assert_native(np.fft.irfft, np.arange(6.0))


def test_the_gradient_of_a_loop_of_transforms():
    def energy(potential):
        def step(wave, _):
            return np.fft.ifft(np.fft.fft(wave * np.exp(-1j * potential)) * phases), None

        return np.sum(abs(ag.scan(step, np.exp(-(x**2)) + 0j, length=20)[0]) ** 4)

    x = np.linspace(-4, 4, 64)
    phases = np.exp(-1j * np.fft.fftfreq(64) ** 2)
    assert_native(ag.value_and_grad(energy), x**2 / 50)


@pytest.mark.parametrize(("shape", "dtype"), [((128,), "f8"), ((2, 256), "f4"), ((4096,), "f8")])
def test_a_short_row_in_a_loop_is_transformed_without_the_library(shape, dtype):
    def step(x, _):
        z, n = x + 1j * x[..., ::-1], shape[-1]
        half = z[..., : n // 2 + 1]
        ys = np.fft.fft(z), np.fft.ifft(z, norm="ortho"), np.fft.rfft(x), np.fft.irfft(half)
        return x / 2, ys

    def f(x):
        return ag.scan(step, x, length=2)

    x = RNG.normal(size=shape).astype(dtype)
    assert_native(f, x)
    assert "fft" not in ag.stages(f, x)["fused"]
