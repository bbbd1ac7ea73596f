"""`numpy.fft`, which is also the Array API's `fft` extension.

>>> import algrad as ag, algrad.numpy as np
>>> ag.grad(lambda x: np.fft.rfft(x)[0].real)(np.zeros(3))
array([1., 1., 1.])
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from algrad.algebra.arrays import as_shape
from algrad.algebra.arraytype import Axes, Data, normal_axes, normal_axis
from algrad.algebra.operations.fourier import OPPOSITE, Fft, Ifft, Irfft, Rfft
from algrad.errors import ArgumentError, UsageError
from algrad.numpy.operands import (
    DTypeArg,
    cast,
    full_constant,
    inexact,
    iota,
    operand,
    owner,
    require_option,
)
from algrad.numpy.registry import implements
from algrad.shapes.constraints import at_most, larger
from algrad.shapes.sizes import Dim

__all__ = [
    "fft",
    "fft2",
    "fftfreq",
    "fftn",
    "fftshift",
    "hfft",
    "ifft",
    "ifft2",
    "ifftn",
    "ifftshift",
    "ihfft",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftfreq",
    "rfftn",
]

Norm: TypeAlias = str | None
Sizes: TypeAlias = Sequence[Dim] | None
AxisList: TypeAlias = Sequence[int] | None


def _scaling(norm: Norm) -> str:
    if norm is not None and norm not in OPPOSITE:
        raise ArgumentError(f"norm must be 'backward', 'ortho' or 'forward', not {norm!r}")
    return norm or "backward"


def _transform(kind: type[Fft], a: Data, n: Dim | None, axis: int, norm: Norm) -> Data:
    x = inexact(a)
    if kind is Rfft and x.dtype.kind == "c":
        raise UsageError("rfft needs real numbers", "Use fft, or take the real part first.")
    g = owner(x)
    x = g.moveaxis(x, axis, -1)
    length = x.shape[-1]
    (n,) = as_shape((2 * (length - 1) if kind is Irfft else length) if n is None else n)
    at_most(1, n, "a Fourier transform needs at least {a} point, not {b}")
    wanted = n // 2 + 1 if kind is Irfft else n
    if (missing := larger(wanted - length, 0)) != 0:
        x = g.concat([x, full_constant((*x.shape[:-1], missing), 0, x.dtype, x)], -1)
    x = x if x.shape[-1] == wanted else x[..., :wanted]
    return g.moveaxis(g.bind(kind(n, _scaling(norm)), x), -1, axis)


def _lengths_and_axes(a: Data, s: Sizes, axes: AxisList) -> list[tuple[Dim | None, int]]:
    """The length and the axis of each transform in a series; None leaves the length as it is."""
    shape = operand(a).shape
    axes = range(-len(shape if s is None else s), 0) if axes is None else axes
    if s is None:
        return [(None, axis) for axis in axes]
    if len(s) != len(axes):
        raise ArgumentError(f"there are {len(s)} lengths for {len(axes)} axes")
    return [(shape[normal_axis(i, len(shape))] if n == -1 else n, i) for n, i in zip(s, axes)]


def _transform_each(
    kind: type[Fft], a: Data, steps: Sequence[tuple[Dim | None, int]], norm: Norm
) -> Data:
    for n, axis in steps:
        a = _transform(kind, a, n, axis, norm)
    return a


@implements(np.fft.fft)
def fft(a: Data, n: Dim | None = None, axis: int = -1, norm: Norm = None) -> Data:
    """The discrete Fourier transform along an axis, cut or padded to length `n`."""
    return _transform(Fft, a, n, axis, norm)


@implements(np.fft.ifft)
def ifft(a: Data, n: Dim | None = None, axis: int = -1, norm: Norm = None) -> Data:
    """The inverse of `fft`."""
    return _transform(Ifft, a, n, axis, norm)


@implements(np.fft.rfft)
def rfft(a: Data, n: Dim | None = None, axis: int = -1, norm: Norm = None) -> Data:
    """The transform of real numbers, at the frequencies that are not negative."""
    return _transform(Rfft, a, n, axis, norm)


@implements(np.fft.irfft)
def irfft(a: Data, n: Dim | None = None, axis: int = -1, norm: Norm = None) -> Data:
    """The inverse of `rfft`, with `n` points."""
    return _transform(Irfft, a, n, axis, norm)


@implements(np.fft.hfft)
def hfft(a: Data, n: Dim | None = None, axis: int = -1, norm: Norm = None) -> Data:
    """The real spectrum of a Hermitian signal, from its first half."""
    return irfft(np.conj(operand(a)), n, axis, OPPOSITE[_scaling(norm)])


@implements(np.fft.ihfft)
def ihfft(a: Data, n: Dim | None = None, axis: int = -1, norm: Norm = None) -> Data:
    """The inverse of `hfft`."""
    return np.conj(rfft(a, n, axis, OPPOSITE[_scaling(norm)]))


@implements(np.fft.fftn)
def fftn(a: Data, s: Sizes = None, axes: AxisList = None, norm: Norm = None) -> Data:
    """`fft` along several axes, or all."""
    return _transform_each(Fft, a, _lengths_and_axes(a, s, axes)[::-1], norm)


@implements(np.fft.ifftn)
def ifftn(a: Data, s: Sizes = None, axes: AxisList = None, norm: Norm = None) -> Data:
    """The inverse of `fftn`."""
    return _transform_each(Ifft, a, _lengths_and_axes(a, s, axes)[::-1], norm)


@implements(np.fft.rfftn)
def rfftn(a: Data, s: Sizes = None, axes: AxisList = None, norm: Norm = None) -> Data:
    """`rfft` along the last of the axes, and `fft` along the others."""
    *others, last = _lengths_and_axes(a, s, axes)
    return _transform_each(Fft, _transform(Rfft, a, *last, norm), others[::-1], norm)


@implements(np.fft.irfftn)
def irfftn(a: Data, s: Sizes = None, axes: AxisList = None, norm: Norm = None) -> Data:
    """The inverse of `rfftn`."""
    *others, last = _lengths_and_axes(a, s, axes)
    return _transform(Irfft, _transform_each(Ifft, a, others, norm), *last, norm)


@implements(np.fft.fft2)
def fft2(a: Data, s: Sizes = None, axes: AxisList = (-2, -1), norm: Norm = None) -> Data:
    """`fftn`, by default along the last two axes."""
    return fftn(a, s, axes, norm)


@implements(np.fft.ifft2)
def ifft2(a: Data, s: Sizes = None, axes: AxisList = (-2, -1), norm: Norm = None) -> Data:
    """The inverse of `fft2`."""
    return ifftn(a, s, axes, norm)


@implements(np.fft.rfft2)
def rfft2(a: Data, s: Sizes = None, axes: AxisList = (-2, -1), norm: Norm = None) -> Data:
    """`rfftn`, by default along the last two axes."""
    return rfftn(a, s, axes, norm)


@implements(np.fft.irfft2)
def irfft2(a: Data, s: Sizes = None, axes: AxisList = (-2, -1), norm: Norm = None) -> Data:
    """The inverse of `rfft2`."""
    return irfftn(a, s, axes, norm)


def _shifted(x: Data, axes: Axes, sign: int) -> Data:
    x = operand(x)
    for axis in normal_axes(axes, x.ndim):
        x = np.roll(x, sign * (x.shape[axis] // 2), axis)
    return x


@implements(np.fft.fftshift)
def fftshift(x: Data, axes: Axes = None) -> Data:
    """A spectrum with its zero frequency moved to the middle."""
    return _shifted(x, axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Data, axes: Axes = None) -> Data:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1)


@implements(np.fft.fftfreq, creates=True, adds="dtype")
def fftfreq(n: Dim, d: Data = 1.0, device: object = None, *, dtype: DTypeArg = None) -> Data:
    """The frequencies of `fft`, for samples `d` apart."""
    require_option("numpy.fft.fftfreq", "device", device, None, "cpu")
    steps = iota(n, d)
    return cast(np.where(2 * steps < n, steps, steps - n) / (n * d), dtype)


@implements(np.fft.rfftfreq, creates=True, adds="dtype")
def rfftfreq(n: Dim, d: Data = 1.0, device: object = None, *, dtype: DTypeArg = None) -> Data:
    """The frequencies of `rfft`, for samples `d` apart."""
    require_option("numpy.fft.rfftfreq", "device", device, None, "cpu")
    return cast(iota(n // 2 + 1, d) / (n * d), dtype)
