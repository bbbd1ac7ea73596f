"""Polynomials, as vectors of coefficients with the highest power first."""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.errors import ArgumentError
from algrad.numpy.joining import concatenate, stack
from algrad.numpy.layout import atleast_1d
from algrad.numpy.operands import cast, full_constant, inexact, iota, operand, owner
from algrad.numpy.registry import implements
from algrad.numpy.sampled import convolve
from algrad.shapes.constraints import at_most, larger, unify
from algrad.shapes.sizes import Dim, Size


def _coefficients(p: Data) -> Data:
    p = atleast_1d(p)
    unify(p.ndim, 1, "a polynomial is a vector of coefficients, but this has {a} axes")
    return p


def _powers(n: Dim, like: Data) -> Data:
    """The exponents n - 1, ..., 1, 0."""
    return iota(n, like)[::-1]


@implements(np.polyval)
def polyval(p: Data, x: Data) -> Data:
    """The polynomial at `x`, by Horner's rule."""
    p, x = atleast_1d(p), operand(x)
    if p.ndim == 1 and isinstance(p.size, Size):  # no loop can run over a named size
        x = cast(x, np.result_type(p.dtype, x.dtype))
        return x[..., None] ** cast(_powers(p.size, p), x.dtype) @ p
    y = np.zeros_like(x)
    for coefficient in p:
        y = y * x + coefficient
    return y


@implements(np.vander, creates=True)
def vander(x: Data, N: Dim | None = None, increasing: bool = False) -> Data:
    """The powers of each element, in a row."""
    x = operand(x)
    unify(x.ndim, 1, "vander needs a vector, not {a} axes")
    x = cast(x, np.promote_types(x.dtype, int))
    powers = iota(x.size if N is None else N, x)
    return x[:, None] ** (powers if increasing else powers[::-1])


@implements(np.polyfit)
def polyfit(
    x: Data,
    y: Data,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: Data = None,
    cov: bool | str = False,
) -> Data:
    """The polynomial of least squares, differentiable in the points and the weights."""
    x, y = inexact(x), inexact(y)
    if deg < 0:
        raise ArgumentError(f"a polynomial cannot have the degree {deg}")
    at_most(y.ndim, 2, "polyfit needs a vector or a matrix for y, not {a} axes")
    design = vander(x, deg + 1)
    if w is not None:
        design, y = design * inexact(w)[:, None], (y.T * inexact(w)).T
    scale = owner(design).stop_gradient(np.sqrt(np.sum(abs(design) ** 2, 0)))
    design = design / scale
    if rcond is None:
        rcond = np.finfo(x.dtype).eps * (1 if isinstance(x.size, Size) else x.size)
    solution, residuals, rank, singular = np.linalg.lstsq(design, y, rcond)
    p = (solution.T / scale).T
    if full or not cov:
        return (p, residuals, rank, singular, rcond) if full else p
    covariance = np.linalg.inv(design.T @ design) / np.outer(scale, scale)
    if cov == "unscaled":
        return p, covariance if y.ndim == 1 else covariance[..., None]
    at_most(deg + 2, x.size, "the covariance needs at least {a} points, but there are {b}")
    variance = np.sum(abs(design @ solution - y) ** 2, 0) / (x.size - deg - 1)
    return p, np.multiply.outer(covariance, variance)


@implements(np.polyder)
def polyder(p: Data, m: int = 1) -> Data:
    """The `m`th derivative."""
    at_most(0, m, "a polynomial cannot be differentiated {b} times")
    p = _coefficients(p)
    for _ in range(m):
        p = (p * _powers(p.size, p))[:-1]
    return p


@implements(np.polyint)
def polyint(p: Data, m: int = 1, k: Data = None) -> Data:
    """The `m`th antiderivative, with the constants `k`."""
    at_most(0, m, "a polynomial cannot be integrated {b} times")
    p, constants = _coefficients(p), np.zeros(1) if k is None else atleast_1d(k)
    for i in range(m):
        constant = constants[i if constants.size != 1 else 0]
        p = concatenate([p / (_powers(p.size, p) + 1), constant[None]])
    return p


def _equally_long(a: Data, b: Data) -> list[Data]:
    pair = _coefficients(a), _coefficients(b)
    n = larger(pair[0].size, pair[1].size)
    return [concatenate([full_constant([n - p.size], 0, p.dtype, *pair), p]) for p in pair]


@implements(np.polyadd)
def polyadd(a1: Data, a2: Data) -> Data:
    """The sum of two polynomials."""
    return np.add(*_equally_long(a1, a2))


@implements(np.polysub)
def polysub(a1: Data, a2: Data) -> Data:
    """The difference of two polynomials."""
    return np.subtract(*_equally_long(a1, a2))


@implements(np.polymul)
def polymul(a1: Data, a2: Data) -> Data:
    """The product of two polynomials. Leading zeros are kept, since they have derivatives."""
    return convolve(a1, a2)


@implements(np.polydiv)
def polydiv(u: Data, v: Data) -> tuple[Data, Data]:
    """The quotient and the remainder. Leading zeros are kept, since they have derivatives."""
    rest, v = inexact(_coefficients(u)), inexact(_coefficients(v))
    quotient = []
    while len(rest) >= len(v):
        quotient.append(rest[0] / v[0])
        rest = concatenate([rest[1 : len(v)] - quotient[-1] * v[1:], rest[len(v) :]])
    zero = np.zeros(1, np.result_type(rest, v))
    return stack(quotient) if quotient else zero, rest if len(rest) else zero


@implements(np.roots)
def roots(p: Data) -> Data:
    """The eigenvalues of the companion matrix. The first coefficient must not be zero."""
    p = inexact(_coefficients(p))
    if len(p) < 2:
        return np.zeros(0)
    below = np.eye(len(p) - 2, len(p) - 1, dtype=p.dtype)
    return np.linalg.eigvals(concatenate([-p[None, 1:] / p[0], below]))


@implements(np.poly)
def poly(seq_of_zeros: Data) -> Data:
    """The monic polynomial with the given roots, or a matrix's characteristic polynomial."""
    x = inexact(atleast_1d(seq_of_zeros))
    p = np.ones(1, x.dtype)
    if x.ndim == 1:
        for root in x:
            p = convolve(p, stack([x.dtype.type(1), -root]))
        return p
    unify(x.ndim, 2, "poly needs a vector or a matrix, not {a} axes")
    # Faddeev and LeVerrier's recurrence is smooth where eigenvalues coincide.
    unify(x.shape[0], x.shape[1], "poly needs a square matrix, but {a} is not {b}")
    identity = np.eye(len(x), dtype=x.dtype)
    product = np.zeros_like(identity)
    for k in range(1, len(x) + 1):
        product = x @ (product + p[-1] * identity)
        p = concatenate([p, -np.trace(product)[None] / k])
    return p
