"""Derivatives where eigenvalues or singular values coincide, which is called a tie.

Inside a tie any orthonormal basis will do, and the textbook's 1 / (w[j] - w[i]) is infinite. These
operations find what is still determined, and give NaN for the rest. Their `w` is sorted.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from algrad.algebra.arraytype import BOOL, ArrayType, Data, Namespace, V, dtype_of
from algrad.algebra.operation import Args, Cotangents, Flags, Operation, Tangents, all_batched
from algrad.algebra.operations.linalg.matrices import as_row, check_shapes, lapack_dtype

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra


def tolerance(x: object) -> float:
    """The relative gap below which rounding would swamp a divided difference."""
    return float(float(np.finfo(lapack_dtype(x)).eps) ** 0.75)


def rounding_error(w: Data) -> float:
    """The error to expect in each of the eigenvalues `w`, as a fraction of the largest."""
    return float(max(4 * np.finfo(lapack_dtype(w)).eps, 256 * np.finfo(float).eps))


def clusters(w: Data, relative: bool = False) -> Iterator[tuple[tuple[int, ...], slice]]:
    """Each tie, as a place in the stack and a range of `w`.

    Two values tie if their gap is small relative to them or, unless `relative`, if it is within
    the rounding error of the largest value.
    """
    limit = tolerance(w) * np.abs(w[..., 1:])
    if not relative:
        limit = np.maximum(limit, rounding_error(w) * np.abs(w).max(-1, keepdims=True, initial=0))
    close = np.abs(np.diff(w)) <= limit
    for place in map(tuple, np.argwhere(close.any(-1))):
        edges = np.flatnonzero(np.diff(close[place], prepend=False, append=False))
        for start, stop in edges.reshape(-1, 2):
            yield place, slice(start, stop + 1)


def in_general_position(w: Data, *bases: Data, real_row: int = 0) -> None:
    """Rotate the columns of each tie by a fixed arbitrary rotation, in place.

    With probability 1, a property that holds in this basis then holds in every basis of the tie.
    """
    for place, tie in clusters(w, relative=True):
        turn = np.linalg.qr(_arbitrary(bases[0], *[tie.stop - tie.start] * 2)).Q
        if np.iscomplexobj(turn):  # LAPACK makes one row of the first basis real
            turn = turn * np.exp(-1j * np.angle(bases[0][place][real_row, tie] @ turn))
        for basis in bases:
            basis[place][:, tie] = basis[place][:, tie] @ turn


def in_general_position_at_zero(s: Data, basis: Data) -> None:
    """Likewise choose anew the singular vectors for 0, which need only be normal to the others."""
    for place in map(tuple, np.argwhere((s == 0).any(-1))):
        rank, columns = np.count_nonzero(s[place]), basis[place]
        columns[:, rank:] = _arbitrary(basis, *columns[:, rank:].shape)
        columns[:, rank:] = np.linalg.qr(columns).Q[:, rank:]


def _arbitrary(like: Data, rows: int, columns: int) -> Data:
    real, imag = np.random.default_rng(0).normal(size=(2, rows, columns))
    return real + 1j * imag if np.iscomplexobj(like) else real


class OnSpectrum(Operation):
    """An operation on `w` and on arrays with the same leading axes. It computes in NumPy."""

    # For each further argument, whether it holds matrices and not vectors.
    matrices: ClassVar[tuple[bool, ...]] = ()

    def compute(self, w: Data, *args: Data) -> Data:
        raise NotImplementedError

    def evaluate(self, xp: Namespace, *args: Data) -> Data:
        self.infer(*args)
        return xp.asarray(self.compute(*(np.asarray(x, lapack_dtype(x)) for x in args)))

    def infer(self, w: ArrayType, *types: ArrayType) -> ArrayType:
        shapes = [(*w.shape, *w.shape[-1:] * is_matrix) for is_matrix in self.matrices]
        check_shapes(self.name, *zip(types, shapes))
        return ArrayType(shapes[-1], lapack_dtype(types[-1]))

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        return g.bind(self, *all_batched(g, args, batched))


class Tied(OnSpectrum):
    """Whether each two different positions are in one tie."""

    differentiable = False

    def compute(self, w: Data, *_: Data) -> Data:
        tied = np.zeros((*w.shape, w.shape[-1]), bool)
        for place, tie in clusters(w):
            tied[place][tie, tie] = ~np.eye(tie.stop - tie.start, dtype=bool)
        return tied

    def infer(self, w: ArrayType, *_: ArrayType) -> ArrayType:
        return ArrayType((*w.shape, w.shape[-1]), BOOL)


@dataclass(unsafe_hash=True)
class ShareTies(OnSpectrum):
    """For a function of `w` alone, the tangent or cotangent of least norm: ties share it equally.

    It changes nothing where the function is smooth, so its derivative is the identity.
    """

    singular: bool  # a singular value is an absolute value, whose slope at 0 is 0
    matrices = (False,)
    reads = ()

    def compute(self, w: Data, *args: Data) -> Data:
        shared = np.array(args[0])
        for place, tie in clusters(w, relative=True):
            shared[place][tie] = shared[place][tie].mean()
        return shared * (w != 0) if self.singular else shared

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V | None:
        return tangents[1]

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        return None, cotangent


@dataclass(unsafe_hash=True)
class Untie(OnSpectrum):
    """The rotation to the axes along which a Hermitian change to `diag(w)` splits each tie."""

    descending: bool
    matrices = (True,)
    differentiable = False

    def compute(self, w: Data, *args: Data) -> Data:
        (change,) = args
        turn = np.zeros_like(change)
        turn[...] = np.eye(w.shape[-1])
        for place, tie in clusters(w):
            if np.isfinite(block := change[place][tie, tie]).all():
                turn[place][tie, tie] = np.linalg.eigh(block)[1][:, :: -1 if self.descending else 1]
        return turn


@dataclass(unsafe_hash=True)
class AcrossTies(OnSpectrum):
    """The entries of a gradient, in the eigenbasis, for which the textbook has 0 / 0.

    The arguments are `w`, its cotangent, and `V.H @` the cotangent of `V`. A function of
    `V f(w) V.H` has a gradient f' G there, of which we are given the diagonal, and f G. So the
    answer is the multiple of the one that has the other as its diagonal. Where no multiple has,
    or the function depends on the choice of basis, the answer is NaN.
    """

    trusted: bool  # whether the basis is in general position, or `w` was not used
    matrices = False, True

    def compute(self, w: Data, *args: Data) -> Data:
        for_w, rotation = args
        y, slack = np.zeros_like(rotation), np.finfo(w.dtype).eps ** 0.5
        for place, tie in clusters(w):
            block, noise = rotation[place][tie, tie], slack * np.abs(rotation[place][:, tie]).max()
            invariant = np.abs(block - block.conj().T).max() <= noise
            inside = _ratio(for_w[place][tie], block.diagonal().real, slack) * block
            y[place][tie, tie] = inside if invariant else np.nan
        for place, tie in () if self.trusted else clusters(w, relative=True):
            y[place][tie, tie] = np.nan
        return y

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V:
        """A further derivative is unknown, unless nothing that goes into the entry changes."""
        dw, for_w, rotation = tangents
        terms = [
            None if dw is None else g.chain(as_row(g, dw), y),
            None if for_w is None else as_row(g, for_w),
            rotation,
        ]
        total = g.add_all(term for term in terms if term is not None)
        return g.chain(total, nan_where(g, g.bind(TIED, args[0]), y))


class Splitting(NamedTuple):
    """A direction in which tied values move apart, and the tangents of the results' cotangents."""

    direction: Data
    changes: Args


def splitting_direction(w: Data, rng: np.random.Generator) -> Data:
    """An arbitrary tangent of `w` that parts every tie and moves nothing else."""
    direction = np.zeros_like(w)
    for place, tie in clusters(w):
        n = tie.stop - tie.start
        direction[place][tie] = (np.arange(n) + rng.uniform(0, 0.5, n)) * (abs(w[place]).max() or 1)
    return direction


def limits_in_ties(w: Data, rotation: Data, slopes: Sequence[tuple[Data, Data]]) -> Data:
    """What `AcrossTies` gives, by L'Hôpital's rule, from pairs of tangents of `w` and `rotation`.

    It is NaN where the function depends on the choice of basis, or the pairs disagree.
    """
    y, slack = np.zeros_like(rotation), np.finfo(w.dtype).eps ** 0.5
    for place, tie in clusters(w):
        limits, noise = [], 0.0
        for dw, change in slopes:
            gaps, block = _block_gaps(dw[place][tie]), change[place][tie, tie]
            limits.append((block - block.conj().T) / (2 * gaps + np.eye(len(gaps))) * (gaps != 0))
            noise += slack * np.abs(block).max() / np.ptp(dw[place][tie])
        limit, block = limits[0], rotation[place][tie, tie]
        uneven = block - block.conj().T - 2 * _block_gaps(w[place][tie]) * limit
        allowed = slack * np.abs(rotation[place][:, tie]).max()
        allowed += rounding_error(w) * np.abs(w[place]).max() * noise / slack
        smooth = np.abs(uneven).max() <= allowed and np.abs(limits - limit).max() <= noise
        y[place][tie, tie] = limit if smooth else np.nan
    return y


def _block_gaps(w: Data) -> Data:
    return w - w[:, None]


def _ratio(target: Data, source: Data, slack: float) -> float:
    """The a for which `target == a * source + b`, where there are more equations than unknowns."""
    allowed = slack * np.abs(target).max()
    if np.ptp(target) <= slack * allowed:
        return 0.0
    fits = [(target, source), (target - target.mean(), source - source.mean())]
    for y, x in fits[: len(target) - 1]:
        if x.any() and np.abs(y - (a := float(x @ y / (x @ x))) * x).max() <= allowed:
            return a
    return 0.0 if np.ptp(target) <= allowed else np.nan


def nan_where(g: Algebra[V], condition: V, like: V) -> V:
    """NaN where `condition` holds and 0 elsewhere: a factor that only a zero survives."""
    return g.where(condition, g.full((), np.nan, dtype_of(like)), 0)


TIED = Tied()
