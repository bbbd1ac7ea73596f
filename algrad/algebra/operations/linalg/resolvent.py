"""The reduced resolvent, which gives the derivative of each eigenvector or singular vector.

The textbook writes it as a sum over all the other vectors. Those that tie have no derivative, but
the sum does, so the tangents here are computed from that of the matrix instead.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from algrad.algebra import hooks
from algrad.algebra.arraytype import (
    ArrayType,
    Data,
    Namespace,
    V,
    broadcast_shapes,
    result_dtype,
    shape_of,
)
from algrad.algebra.operation import (
    Args,
    Cotangents,
    Flags,
    Operation,
    Tangents,
    aligned,
    all_batched,
    or_zeros,
)
from algrad.algebra.operations.linalg.matrices import adjoint, check_shapes, mirrored

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


@dataclass(unsafe_hash=True)
class Resolvent(Operation):
    """For each column j of `b`, the `x` with `(w[j] - a) x = b` apart from the tie of `w[j]`.

    The arguments are `a`, its values `w` as a row, and the mask `own` of the diagonal and the ties.
    Then come the vectors, their inverse, `b`, and `inverse @ b`, which callers have at hand.
    For singular values these four come twice, for the left vectors and for the right, and the
    system is that of `[[0, a], [a.H, 0]]`. There is one result for each four.
    """

    kind: Literal["general", "hermitian", "singular"]

    def evaluate(self, xp: Namespace, *args: Data) -> Data:
        return self.expand(hooks.default_algebra(args), *args)

    def infer(self, *types: ArrayType) -> tuple[ArrayType, ...]:
        k, sides = types[1].shape[-1:], _sides(types[3:])
        matrices = [(1, *k), k * 2]
        for v, *_ in sides:
            n = v.shape[-2:-1]
            matrices += [n + k, k + n, n + k, k * 2]
        check_shapes(self.name, *((t, t.shape[:-2] + m) for t, m in zip(types[1:], matrices)))
        stack, dtype = broadcast_shapes(*(t.shape[:-2] for t in types)), result_dtype(*types[3:])
        return tuple(ArrayType((*stack, *b.shape[-2:]), dtype) for _, _, b, _ in sides)

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> Args[V]:
        return g.bind(self, *aligned(g, args, batched))  # type: ignore[return-value]

    def expand(self, g: Algebra[V], a: V, w: V, own: V, *rest: V) -> Args[V]:
        types, column = self.infer(*map(g.type_of, (a, w, own, *rest))), g.matrix_transpose(w)
        gaps = g.where(own, np.inf, g.subtract(w, column))
        if self.kind != "singular":
            xs = [g.chain_matmul(rest[0], g.chain_divide(rest[3], gaps))]
        else:
            left, right, sums = rest[3], rest[7], g.where(own, np.inf, g.add(w, column))
            together = g.chain_divide(g.add(left, right), g.multiply(2, gaps))
            apart = g.chain_divide(g.subtract(left, right), g.multiply(2, sums))
            turns = g.add(together, apart), g.subtract(together, apart)
            xs = [_with_outside(g, w, turn, *side) for turn, side in zip(turns, _sides(rest))]
        return tuple(g.broadcast_to(x, of.shape) for x, of in zip(xs, types))

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: Args[V]) -> Args[V]:
        da, (a, w, own), times = tangents[0], args[:3], g.chain_matmul
        if da is not None:
            da = mirrored(g, da) if self.kind == "hermitian" else da
            # Found anew, since a rule that is asked for both values and vectors distrusts ties.
            dw = g.chain(g.matrix_transpose(args[4]), times(da, args[-4]))
            dw = g.sum(dw if self.kind == "general" else g.real(dw), -2, keepdims=True)
        sides, kept = [], []
        for i, ((v, inverse, b, c), (dv, d_inverse, db, _), x) in enumerate(
            zip(_sides(args[3:]), _sides(tangents[3:]), y)
        ):
            b = or_zeros(g, db, b)
            if da is not None:
                b = g.add(b, times(adjoint(g, da) if i else da, y[-1 - i]))
                b = g.subtract(b, g.chain(dw, x))
            # Of the vectors' tangents, a column meets only those of its own tie.
            if dv is not None:
                b = g.subtract(b, times(dv, g.where(own, c, 0)))
            sides += [v, inverse, b, times(inverse, b)]
            kept.append(0 if d_inverse is None else times(v, g.where(own, times(d_inverse, x), 0)))
        return tuple(map(g.subtract, resolve(g, self, a, w, own, *sides), kept))

    def vjp(
        self, g: Algebra[V], cotangent: Cotangents[V], args: Args[V], y: Args[V], wanted: Flags
    ) -> Cotangents[V]:
        """The transpose in `b` alone. That is all that `jvp` needs to be transposed in turn."""
        if any(wanted[:3]) or any(side[0] or side[1] for side in _sides(wanted[3:])):
            return NotImplemented  # type: ignore[no-any-return]
        (a, w, own), flip, sides = args[:3], g.matrix_transpose, []
        for (v, inverse, _, _), c, x in zip(_sides(args[3:]), cotangent, y):
            c = or_zeros(g, c, x)
            sides += [flip(inverse), flip(v), c, g.chain_matmul(flip(v), c)]
        found = resolve(g, self, flip(a) if self.kind == "general" else g.conj(a), w, own, *sides)
        return [None] * 3 + [term for b in found for term in (None, None, b, None)]


def resolve(g: Algebra[V], op: Resolvent, *args: V) -> Args[V]:
    return g.bind(op, *args)  # type: ignore[return-value]


def _sides(args: Sequence[Data]) -> list[Sequence[Data]]:
    return [args[i : i + 4] for i in range(0, len(args), 4)]


def _with_outside(g: Algebra[V], s: V, turn: V, basis: V, _: V, b: V, c: V) -> V:
    """`basis @ turn`, plus the part of `b / s` that the basis does not span."""
    x = g.chain_matmul(basis, turn)
    if shape_of(basis)[-2] == shape_of(basis)[-1]:
        return x
    return g.add(x, g.chain_divide(g.subtract(b, g.chain_matmul(basis, c)), s))


class LeftVectors(Operation):
    """Its last argument, `inv(v).T`, whose columns are the left eigenvectors of `a`.

    The others are `a`, `w`, `own` and `v`, as for `Resolvent`. In the tangent of an inverse, one
    tied vector would spoil every column.
    """

    def evaluate(self, xp: Namespace, *args: Data) -> Data:
        return args[-1]

    def infer(self, *types: ArrayType) -> ArrayType:
        return types[-1]

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        return g.bind(self, *all_batched(g, args, batched))

    def expand(self, g: Algebra[V], *args: V) -> V:
        return args[-1]

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V:
        (a, w, own, v, _), flip, times = args, g.matrix_transpose, g.chain_matmul
        b = times(flip(or_zeros(g, tangents[0], a)), y)
        (moved,) = resolve(g, GENERAL, flip(a), w, own, y, flip(v), b, times(flip(v), b))
        scaled = g.where(own, times(flip(or_zeros(g, tangents[3], v)), y), 0)
        return g.subtract(moved, times(y, scaled))


GENERAL, HERMITIAN, SINGULAR = Resolvent("general"), Resolvent("hermitian"), Resolvent("singular")
LEFT_VECTORS = LeftVectors()
