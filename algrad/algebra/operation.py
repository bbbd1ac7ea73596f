"""The base class of primitive operations, and the subclasses that derive most of its rules."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, ClassVar, TypeAlias

import numpy as np

from algrad.algebra import hooks
from algrad.algebra.arraytype import (
    ArrayType,
    Data,
    Namespace,
    Operand,
    V,
    broadcast_shapes,
    padded,
    sample,
    shape_of,
    type_of,
)
from algrad.errors import AlgradError, ShapeError, UnsupportedError
from algrad.shapes.sizes import Dim

if TYPE_CHECKING:
    from algrad.algebra.operations.indexing import Patch
    from algrad.algebra.protocols import Algebra

Args: TypeAlias = Sequence[V]
# One for each argument, where None stands for zero.
Tangents: TypeAlias = Sequence[V | None]
Cotangents: TypeAlias = Sequence[V | None]
Flags: TypeAlias = Sequence[object]  # one for each argument; only its truth counts
Reads: TypeAlias = Sequence[Sequence[int]] | None
Pullback: TypeAlias = Callable[[Data], Args]

RESULT = -1  # in `Operation.reads`, beside the positions of arguments


class Operation:
    """A primitive: its evaluation, its type rule and its derivative, for every algebra at once.

    Write `evaluate`, `infer` and either of `vjp` and `jvp`; the other is derived. Rules compute
    with the algebra `g` that they are given, or with operators and NumPy's functions. Parameters
    that are not arrays are attributes of the instance. Call an instance to apply it.

    >>> import algrad as ag, numpy as np
    >>> class Cumsum(ag.Operation):
    ...     def evaluate(self, xp, x):
    ...         return xp.cumsum(x)
    ...     def infer(self, x):
    ...         return x
    ...     def vjp(self, g, cotangent, args, y, wanted):
    ...         return [self(cotangent[::-1])[::-1]]
    >>> ag.grad(lambda x: Cumsum()(x).sum())(np.zeros(3))
    array([3., 2., 1.])
    """

    name: ClassVar[str] = "operation"
    """What errors and algebras call it: by default the class's name in snake case."""

    differentiable: ClassVar[bool] = True
    """False where the derivative is zero wherever it exists, as for `sign`."""

    reads: ClassVar[Reads] = None
    """For each argument, the positions of the arguments (-1 for the result) whose contents its
    derivative reads. The backward pass keeps only the shape and dtype of the rest. None keeps all.
    """

    # These methods are annotated with `Data` wherever subclasses differ: in the number of
    # arguments, in having one result or a tuple, and in whether a tangent can be None (the only
    # argument's never is). Each subclass narrows them to what is true of it.

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()

    def __call__(self, *args: Data) -> Data:
        """Apply the operation, in whichever algebra the arguments belong to."""
        return hooks.default_algebra(args).bind(self, *args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def evaluate(self, xp: Namespace, *args: Data, **_: Data) -> Data:
        """Compute the result, or a tuple of results.

        :param xp: the library of the arrays, which is usually NumPy.
        :param args: the arrays, which must not be changed.
        """
        raise missing_rule(self, "an evaluation", "evaluate")

    def infer(self, *types: Data, **_: Data) -> Data:
        """The result's `ArrayType`, or a tuple of them. By default, it evaluates on ones.

        :param types: the `ArrayType` of each argument. Raise `ShapeError` if they do not fit.
        """
        ones = [sample(t) if t.weak else np.ones(t.shape, t.dtype) for t in types]
        with np.errstate(all="ignore"):
            y = self.evaluate(np, *ones)
        return tuple(map(type_of, y)) if isinstance(y, tuple) else type_of(y)

    def vjp(self, g: Algebra[V], cotangent: Data, args: Args[V], y: Data, wanted: Flags) -> Args:
        """The rule for reverse mode: the plain transpose of `jvp`, with no complex conjugation.

        :param g: the algebra to compute with.
        :param cotangent: that of the result. Several results have a tuple, with None if unused.
        :param args: the arguments.
        :param y: the result.
        :param wanted: for each argument, whether its cotangent is needed.
        :returns: a cotangent for each argument, or None where that is zero or not wanted.
        """
        return NotImplemented  # type: ignore[no-any-return]

    def jvp(self, g: Algebra[V], tangents: Args, args: Args[V], y: Data) -> Data:
        """The rule for forward mode, which gives the result's tangent.

        :param g: the algebra to compute with.
        :param tangents: one for each argument, where None stands for zero.
        :param args: the arguments.
        :param y: the result.
        """
        return NotImplemented

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> Data:
        """The rule for `vmap`, which gives results with the batch on axis 0. By default, a loop.

        :param g: the algebra to compute with.
        :param args: the arguments.
        :param batched: for each argument, whether its axis 0 is the batch.
        """
        size = batch_size(args, batched)
        ys: list[Data] = [
            g.bind(self, *(g.getitem(x, i) if flag else x for x, flag in zip(args, batched)))
            for i in range(size)
        ]
        return tuple(map(g.stack, zip(*ys))) if ys and isinstance(ys[0], tuple) else g.stack(ys)

    def expand(self, g: Algebra[V], *args: Data, **_: Data) -> Data:
        """The same result from simpler operations, for an algebra that lacks this one.

        :param g: the algebra to compute with.
        :param args: the arguments.
        """
        return NotImplemented


def is_builtin(op: Operation) -> bool:
    """Whether `op` is one of algrad's own, which are known to be pure functions.

    Only optimisations may ask, such as caching a result. What an operation means in an algebra
    never depends on where it was defined.
    """
    return type(op).__module__.startswith("algrad.")


def infer_types(op: Operation, types: Sequence[ArrayType]) -> Data:
    """`op.infer(*types)`, with the operands' types added to any `ShapeError`."""
    try:
        return op.infer(*types)
    except ShapeError as error:
        error.operands = error.operands or [repr(t) for t in types]
        raise


def positions_read(op: Operation, wanted: Flags) -> Sequence[int] | None:
    """The union of `op.reads` over the `wanted` arguments, or None for everything."""
    if op.reads is None:
        return None
    if len(op.reads) == 1:
        return op.reads[0]
    return [i for flag, read in zip(wanted, op.reads) if flag for i in read]


def missing_rule(op: Operation, what: str, method: str) -> AlgradError:
    """The error for an operation whose class does not define `method`."""
    return UnsupportedError(
        f"the operation {op.name} has no {what}", f"Give {type(op).__name__} the method {method}."
    )


def needs_running(op: Operation) -> bool:
    """Whether the types of the results can be found only by running `op.expand`."""
    return isinstance(op, Call) and not op.has_type_rule


_PROMOTIONS: dict[tuple[object, ...], ArrayType] = {}


class Elementwise(Operation):
    """An operation on each element, with broadcasting: one `slope` serves both modes.

    With several arguments, write `partial` instead.

    >>> import algrad as ag
    >>> class Softplus(ag.Elementwise):
    ...     def evaluate(self, xp, x):
    ...         return xp.logaddexp(0.0, x)
    ...     def slope(self, g, x, y):
    ...         return g.sigmoid(x)
    >>> float(ag.grad(Softplus())(0.0))
    0.5
    """

    def evaluate(self, xp: Namespace, *args: Data, **_: Data) -> Data:
        """Compute the result. By default, it is the function of `xp` with the operation's name.

        :param xp: the library of the arrays, which is usually NumPy.
        :param args: the arrays, which must not be changed.
        """
        return getattr(xp, self.name)(*args)

    def slope(self, g: Algebra[V], x: V, y: V) -> Operand[V]:
        """The derivative of an operation with one argument.

        :param g: the algebra to compute with.
        :param x: the argument.
        :param y: the result.
        """
        raise missing_rule(self, "derivative", "slope")

    def partial(self, g: Algebra[V], i: int, args: Args[V], y: V) -> Operand[V]:
        """The derivative with respect to one of several arguments.

        :param g: the algebra to compute with.
        :param i: the position of that argument.
        :param args: the arguments.
        :param y: the result.
        """
        return self.slope(g, args[0], y)

    def push(self, g: Algebra[V], i: int, t: V, args: Args[V], y: V) -> V | None:
        """`t` times a partial derivative. Override it to avoid the multiplication.

        :param g: the algebra to compute with.
        :param i: the position of the argument, as for `partial`.
        :param t: a tangent or a cotangent.
        :param args: the arguments.
        :param y: the result.
        """
        return g.chain(t, self.partial(g, i, args, y))

    def infer(self, *types: Data, **_: Data) -> ArrayType:
        # The dtype is whatever NumPy gives, so Check cannot disagree with Eval.
        key = (type(self), *[(t.dtype, t.weak) for t in types])
        if (found := _PROMOTIONS.get(key)) is None:
            with np.errstate(all="ignore"):
                found = type_of(self.evaluate(np, *map(sample, types)))
            if not vars(self):
                _PROMOTIONS[key] = found
        shape = broadcast_shapes(*[t.shape for t in types], name=self.name)
        return ArrayType(shape, found.dtype, found.weak and not shape)

    def vjp(self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags) -> Cotangents[V]:
        if len(wanted) == 1:  # the two commonest cases are spelled out, for speed
            return (self.push(g, 0, cotangent, args, y),)
        if len(wanted) == 2:
            return (
                self.push(g, 0, cotangent, args, y) if wanted[0] else None,
                self.push(g, 1, cotangent, args, y) if wanted[1] else None,
            )
        return [self.push(g, i, cotangent, args, y) if w else None for i, w in enumerate(wanted)]

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V | None:
        pushed = [self.push(g, i, t, args, y) for i, t in enumerate(tangents) if t is not None]
        terms = [term for term in pushed if term is not None]
        return g.add_all(terms) if terms else None

    def batch(self, g: Algebra[V], args: Args[V], batched: Flags) -> V:
        return g.bind(self, *aligned(g, args, batched))


class Linear(Operation):
    """An operation that is linear in all its arguments together: it writes only its transpose."""

    reads: ClassVar[Reads] = ()

    def transpose(self, g: Algebra[V], cotangent: V, x: V) -> V | Patch[V]:
        """The transposed map applied to `cotangent`, which gives the argument's cotangent.

        :param g: the algebra to compute with.
        :param cotangent: that of the result.
        :param x: the argument. Only its shape and dtype may be read.
        """
        raise missing_rule(self, "derivative", "transpose")

    def vjp(
        self, g: Algebra[V], cotangent: V, args: Args[V], y: V, wanted: Flags
    ) -> Sequence[V | Patch[V] | None]:
        return (self.transpose(g, cotangent, args[0]),)

    def jvp(self, g: Algebra[V], tangents: Tangents[V], args: Args[V], y: V) -> V:
        return g.bind(self, *(or_zeros(g, t, x) for t, x in zip(tangents, args)))


class Call(Operation):
    """An operation that holds functions. Its results are always a tuple.

    `expand` runs it in any algebra, and `linearize` gives its results with their pullback.
    """

    # False where the functions have not been traced, so that only running them gives the types.
    has_type_rule: ClassVar[bool] = True

    def staged(self, args: Args[V]) -> tuple[Operation, Args[V]]:
        """The operation and arguments to keep in a program, with every function traced."""
        return self, args

    def batched_results(self, batched: Flags) -> Sequence[bool] | None:
        """Which results `batch` gives a batch axis; None means all. The others are shared."""
        return None

    def linearize(self, g: Algebra[V], args: Args[V], wanted: Flags) -> tuple[Args[V], Pullback]:
        """The results, and the function from their cotangents to those of the arguments."""
        raise NotImplementedError

    def push_forward(
        self, g: Algebra[V], args: Args[V], tangents: Tangents[V]
    ) -> tuple[Args[V], Args]:
        """The results and their tangents, in one run."""
        raise NotImplementedError

    def vjp(
        self, g: Algebra[V], cotangent: Tangents[V], args: Args[V], y: Args[V], wanted: Flags
    ) -> Args:
        return self.linearize(g, args, wanted)[1](cotangent)


def or_zeros(g: Algebra[V], t: V | None, like: V) -> V:
    """The tangent or cotangent `t`, or zeros of the type of `like` if it is None."""
    if t is not None:
        return t
    of = g.type_of(like)
    return g.full(of.shape, 0, of.dtype)


def batch_size(args: Sequence[object], batched: Flags) -> Dim:
    """The size of the first axis of the `batched` arguments."""
    return next(shape_of(x)[0] for x, flag in zip(args, batched) if flag)


def aligned(g: Algebra[V], args: Args[V], batched: Flags) -> list[V]:
    """The arguments, with axes of size 1 inserted after each batch axis so that those line up."""
    rank = max(len(shape_of(x)) - bool(flag) for x, flag in zip(args, batched))
    return [
        g.reshape(x, (shape_of(x)[0], *padded(shape_of(x)[1:], rank))) if flag else x
        for x, flag in zip(args, batched)
    ]


def all_batched(g: Algebra[V], args: Args[V], batched: Flags) -> list[V]:
    """The arguments, with those that have no batch axis broadcast along one."""
    size = batch_size(args, batched)
    return [
        x if flag else g.broadcast_to(x, (size, *shape_of(x))) for x, flag in zip(args, batched)
    ]
