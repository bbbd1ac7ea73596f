"""Products, factorisations and Fourier transforms."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.backends.plain import owner
from algrad.frontends.torch.context import dry, floating, promoted, require_one_dtype
from algrad.frontends.torch.rules.registry import named_results, rule
from algrad.shapes.constraints import unify


@rule("matmul linalg_matmul", "contiguous", linted=True)
def matmul(input: Data, other: Data) -> Data:
    require_one_dtype("matmul", input, other)
    return owner(input, other).matmul(input, other)


rule("__rmatmul__", "contiguous", True)(lambda input, other: matmul(other, input))


def _product(name: str, ranks: tuple[int, int]) -> Callable[..., Data]:
    """A form of `matmul` that takes fixed ranks, and does not broadcast."""

    def product(input: Data, mat2: Data) -> Data:
        for x, rank in zip((input, mat2), ranks):
            unify(x.ndim, rank, f"{name} needs {{b}} axes, but an operand has {{a}}")
        if ranks == (3, 3):
            unify(input.shape[0], mat2.shape[0], "bmm needs one batch size, but {a} is not {b}")
        return matmul(input, mat2)

    return rule(name, "contiguous", linted=True)(product)


def _accumulating(product: Callable[..., Data]) -> Callable[..., Data]:
    def accumulate(
        input: Data,
        a: Data = None,
        b: Data = None,
        *,
        beta: Data = 1,
        alpha: Data = 1,
        batch1: Data = None,
        batch2: Data = None,
    ) -> Data:
        y = product(*((batch1, batch2) if a is None else (a, b)))
        y = y if alpha == 1 else alpha * y
        np.broadcast_to(input, y.shape)  # which checks that it fits
        return y if beta == 0 else y + (input if beta == 1 else beta * input)

    return accumulate


_product("dot", (1, 1))
rule("addmv", "contiguous")(_accumulating(_product("mv", (2, 1))))
rule("addmm", "contiguous")(_accumulating(_product("mm", (2, 2))))
rule("baddbmm", "contiguous")(_accumulating(_product("bmm", (3, 3))))


@rule(result="contiguous")
def _grouped_mm(input: Data, mat2: Data, offs: Data = None, bias: Data = None) -> Data:
    """Each row meets one matrix of the stack, as in a mixture of experts: any will do for costs."""
    if not dry() or (input.ndim, mat2.ndim) != (2, 3) or bias is not None:
        return NotImplemented
    return matmul(input, mat2[0])


@rule("outer ger", "contiguous")
def outer(input: Data, vec2: Data) -> Data:
    for x in (input, vec2):
        unify(x.ndim, 1, "outer needs vectors, but an operand has {a} axes")
    return np.outer(*promoted(input, vec2))


@rule(result="any layout", linted=True)
def einsum(equation: Data, *operands: Data) -> Data:
    if not isinstance(equation, str):
        return np.einsum(equation, *operands)
    xs = operands if is_value(operands[0]) else operands[0]
    return np.einsum(equation, *promoted(*xs))


@rule(result="any layout")
def tensordot(a: Data, b: Data, dims: Data = 2) -> Data:
    return np.tensordot(a, b, dims)


@rule(result="contiguous")
def cdist(x1: Data, x2: Data, p: float = 2.0, compute_mode: str = "") -> Data:
    unify(x1.shape[-1], x2.shape[-1], "cdist needs points of one size, but {a} is not {b}")
    return np.linalg.vector_norm(x1[..., :, None, :] - x2[..., None, :, :], axis=-1, ord=p)


def _symmetrised(x: Data) -> Data:
    """The lower triangle mirrored, with PyTorch's derivative, which is shared by both sides."""
    if x.dtype.kind == "c":
        return None
    mean = (x + x.mT) / 2
    return mean + owner(x).stop_gradient(np.tril(x) + np.tril(x, -1).mT - mean)


@rule("linalg_cholesky cholesky", "any layout")
def cholesky(input: Data) -> Data:
    x = _symmetrised(input)
    return NotImplemented if x is None else np.linalg.cholesky(x)


@rule(result="any layout")
def linalg_eigvalsh(input: Data) -> Data:
    x = _symmetrised(input)
    return NotImplemented if x is None else np.linalg.eigvalsh(x)


@rule(result="any layout")
def linalg_solve(A: Data, B: Data) -> Data:
    if B.ndim > 1 and B.ndim == A.ndim - 1 and B.shape == A.shape[:-1]:
        return np.linalg.solve(A, B[..., None])[..., 0]
    return np.linalg.solve(A, B)


_SIMPLE: dict[str, Callable[..., Data]] = {
    "trace": lambda input: np.trace(input),
    "kron": lambda input, other: np.kron(input, other),
    "inner": lambda input, other: np.inner(input, other),
    "linalg_cross": lambda input, other, dim=-1: np.cross(input, other, axis=dim),
    "linalg_vecdot": lambda x, y, dim=-1: np.sum(np.conj(x) * y, dim),
    "linalg_inv inverse": lambda input: np.linalg.inv(input),
    "linalg_det det": lambda input: np.linalg.det(input),
    "logdet": lambda input: (found := np.linalg.slogdet(input))[1] + np.log(found[0]),
    "linalg_slogdet slogdet": lambda input: named_results(
        "linalg_slogdet", *np.linalg.slogdet(input)
    ),
    "linalg_svdvals": lambda input: np.linalg.svdvals(input),
    "linalg_matrix_power matrix_power": lambda input, n: np.linalg.matrix_power(input, n),
    "linalg_matrix_norm": lambda input, ord="fro", dim=(-2, -1), keepdim=False: np.linalg.norm(
        input, ord, tuple(dim), keepdim
    ),
}
for _names, _function in _SIMPLE.items():
    rule(_names, "any layout")(_function)


def _fourier(name: str) -> None:
    def along_one(input: Data, n: Data = None, dim: int = -1, norm: str | None = None) -> Data:
        return getattr(np.fft, name)(floating(input), n, dim, norm)

    def along_two(input: Data, s: Data = None, dim: Data = (-2, -1), norm: Data = None) -> Data:
        dim = tuple(range(-len(s or input.shape), 0)) if dim is None else dim
        return getattr(np.fft, f"{name}n")(floating(input), s, dim, norm)

    rule(f"fft_{name}", "any layout")(along_one)
    rule(f"fft_{name}2", "any layout")(along_two)
    rule(f"fft_{name}n", "any layout")(
        lambda input, s=None, dim=None, norm=None: along_two(input, s, dim, norm)
    )


for _name in ("fft", "ifft", "rfft", "irfft"):
    _fourier(_name)
