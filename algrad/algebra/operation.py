"""The contract of a primitive operation, and the families that share most of it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias

import numpy as np

from algrad.algebra import hooks
from algrad.algebra.arraytype import (
    ArrayType,
    Data,
    Namespace,
    broadcast_shapes,
    padded,
    sample,
    shape_of,
    type_of,
)
from algrad.errors import AlgradError, ShapeError, UnsupportedError
from algrad.shapes.sizes import Dim

if TYPE_CHECKING:
    from algrad.algebra.protocols import Algebra

Args: TypeAlias = Sequence[Data]
Flags: TypeAlias = Sequence[Any]  # each true or false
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

    _expands_to_check: ClassVar[bool] = False  # its types are known only by running its functions
    # Built in, with one result, and a vjp that is plain arithmetic. Graph cuts these short.
    _ordinary: ClassVar[bool] = False
    # For those, whether the rule reads the first argument, the second and the result: if the first
    # is differentiated, the second, or both.
    _keeps: ClassVar[Sequence[Flags]] = ()

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            cls.name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", cls.__name__).lower()
        if not cls.__module__.startswith("algrad."):
            cls._ordinary = False
        cases = ((1, 0), (0, 1), (1, 1)) if cls._ordinary and cls.differentiable else ()
        reads = map(cls._read_for, cases)
        cls._keeps = [[read is None or i in read for i in (0, 1, RESULT)] for read in reads]

    def __call__(self, *args: Data) -> Data:
        """Apply the operation, in whichever algebra the arguments belong to."""
        return hooks.default_algebra(args).bind(self, *args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def evaluate(self, xp: Namespace, *args: Data, **_: Data) -> Data:
        """The result, or a tuple of results, on arrays of the library `xp`, which stay as is."""
        raise self._lacks("an evaluation", "evaluate")

    def infer(self, *types: Data, **_: Data) -> Data:
        """The result's `ArrayType`, or a tuple of them, from those of the arguments.

        Raises `ShapeError` where they do not fit. By default, evaluates on arrays of ones.
        """
        ones = [sample(t) if t.weak else np.ones(t.shape, t.dtype) for t in types]
        with np.errstate(all="ignore"):
            y = self.evaluate(np, *ones)
        return tuple(map(type_of, y)) if isinstance(y, tuple) else type_of(y)

    def vjp(self, g: Algebra, cotangent: Data, args: Args, y: Data, wanted: Flags) -> Args:
        """A cotangent for each argument; None stands for zero, and will do where not `wanted`.

        With several results, `cotangent` is a tuple, with None for each that was not used. The
        rule is the plain transpose of `jvp`, with no complex conjugation.
        """
        return NotImplemented  # type: ignore[no-any-return]

    def jvp(self, g: Algebra, tangents: Args, args: Args, y: Data) -> Data:
        """The result's tangent from the arguments', where None stands for zero."""
        return NotImplemented

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        """The results for a batch, on the first axis of each `batched` argument and of the result.

        By default, a loop.
        """
        size = batch_size(args, batched)
        ys = [
            g.bind(self, *(g.getitem(x, i) if flag else x for x, flag in zip(args, batched)))
            for i in range(size)
        ]
        return tuple(map(g.stack, zip(*ys))) if ys and isinstance(ys[0], tuple) else g.stack(ys)

    def expand(self, g: Algebra, *args: Data, **_: Data) -> Data:
        """The same result from simpler operations, for an algebra that lacks this one."""
        return NotImplemented

    @classmethod
    def _read_for(cls, wanted: Flags) -> Sequence[int] | None:
        """What the derivatives for the `wanted` arguments read together; None for everything."""
        if cls.reads is None:
            return None
        if len(cls.reads) == 1:
            return cls.reads[0]
        return [i for flag, read in zip(wanted, cls.reads) if flag for i in read]

    def _recorded(self, args: Args) -> tuple[Operation, Args]:
        """The operation and arguments to keep in a program, which may run many times."""
        return self, args

    def _checked_infer(self, types: Sequence[ArrayType]) -> Data:
        try:
            return self.infer(*types)
        except ShapeError as error:
            error.operands = error.operands or [repr(t) for t in types]
            raise

    def _lacks(self, what: str, method: str) -> AlgradError:
        return UnsupportedError(
            f"the operation {self.name} has no {what}",
            f"Give {type(self).__name__} the method {method}.",
        )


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

    _ordinary = True

    def evaluate(self, xp: Namespace, *args: Data, **_: Data) -> Data:
        """By default, the function of `xp` that has the operation's name."""
        return getattr(xp, self.name)(*args)

    def slope(self, g: Algebra, x: Data, y: Data) -> Data:
        """The derivative at `x`, where the result was `y`."""
        raise self._lacks("derivative", "slope")

    def partial(self, g: Algebra, i: int, args: Args, y: Data) -> Data:
        """The derivative with respect to argument `i`."""
        return self.slope(g, args[0], y)

    def push(self, g: Algebra, i: int, t: Data, args: Args, y: Data) -> Data:
        """`t` times the derivative for argument `i`; override it to spare the multiplication."""
        return g.chain(t, self.partial(g, i, args, y))

    def infer(self, *types: Data, **_: Data) -> Data:
        # The dtype is whatever NumPy gives, so Check cannot disagree with Eval.
        key = (type(self), *[(t.dtype, t.weak) for t in types])
        if (found := _PROMOTIONS.get(key)) is None:
            with np.errstate(all="ignore"):
                found = type_of(self.evaluate(np, *map(sample, types)))
            if not vars(self):
                _PROMOTIONS[key] = found
        shape = broadcast_shapes(*[t.shape for t in types], name=self.name)
        return ArrayType(shape, found.dtype, found.weak and not shape)

    def vjp(self, g: Algebra, cotangent: Data, args: Args, y: Data, wanted: Flags) -> Args:
        if len(wanted) == 1:  # the two commonest cases are spelled out, for speed
            return (self.push(g, 0, cotangent, args, y),)
        if len(wanted) == 2:
            return (
                self.push(g, 0, cotangent, args, y) if wanted[0] else None,
                self.push(g, 1, cotangent, args, y) if wanted[1] else None,
            )
        return [self.push(g, i, cotangent, args, y) if w else None for i, w in enumerate(wanted)]

    def jvp(self, g: Algebra, tangents: Args, args: Args, y: Data) -> Data:
        terms = [self.push(g, i, t, args, y) for i, t in enumerate(tangents) if t is not None]
        terms = [term for term in terms if term is not None]
        return g.add_all(terms) if terms else None

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        return g.bind(self, *aligned(g, args, batched))


class Linear(Operation):
    """An operation that is linear in all its arguments together: it writes only its transpose."""

    reads: ClassVar[Reads] = ()
    _ordinary = True

    def transpose(self, g: Algebra, cotangent: Data, x: Data) -> Data:
        """The adjoint applied to `cotangent`; of `x`, only the shape and dtype are there."""
        raise self._lacks("derivative", "transpose")

    def vjp(self, g: Algebra, cotangent: Data, args: Args, y: Data, wanted: Flags) -> Args:
        return (self.transpose(g, cotangent, args[0]),)

    def jvp(self, g: Algebra, tangents: Args, args: Args, y: Data) -> Data:
        return g.bind(self, *(or_zeros(g, t, x) for t, x in zip(tangents, args)))


class Call(Operation):
    """An operation that holds functions. Its results are always a tuple.

    `expand` runs it in any algebra, and `linearize` gives its results with their pullback.
    """

    def linearize(self, g: Algebra, args: Args, wanted: Flags) -> tuple[Args, Pullback]:
        raise NotImplementedError

    def push_forward(self, g: Algebra, args: Args, tangents: Args) -> tuple[Args, Args]:
        """The results and their tangents, in one run."""
        raise NotImplementedError

    def vjp(self, g: Algebra, cotangent: Data, args: Args, y: Data, wanted: Flags) -> Args:
        return self.linearize(g, args, wanted)[1](cotangent)


def or_zeros(g: Algebra, t: Data, like: Data) -> Data:
    """A tangent or cotangent as an array, even where None stood for it."""
    if t is not None:
        return t
    of = g.type_of(like)
    return g.full(of.shape, 0, of.dtype)


def batch_size(args: Args, batched: Flags) -> Dim:
    return next(shape_of(x)[0] for x, flag in zip(args, batched) if flag)


def aligned(g: Algebra, args: Args, batched: Flags) -> list[Data]:
    """Batched arguments with unit axes after the first, so that broadcasting keeps it apart."""
    rank = max(len(shape_of(x)) - flag for x, flag in zip(args, batched))
    return [
        g.reshape(x, (shape_of(x)[0], *padded(shape_of(x)[1:], rank))) if flag else x
        for x, flag in zip(args, batched)
    ]


def all_batched(g: Algebra, args: Args, batched: Flags) -> list[Data]:
    """The arguments, with the batch axis given to those that lack it."""
    size = batch_size(args, batched)
    return [
        x if flag else g.broadcast_to(x, (size, *shape_of(x))) for x, flag in zip(args, batched)
    ]
