"""Code that takes only real arrays. A program calls it back when it runs, and `vmap` loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NoReturn

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, Namespace, shape_of, type_of
from algrad.algebra.operation import Args, Flags, Operation, batch_size
from algrad.algebra.protocols import Algebra
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import outside_transforms
from algrad.errors import ShapeError, UnsupportedError


@dataclass(eq=False)
class Callback(Operation):
    """`function` is pure, and takes NumPy's arrays to a sequence of them, of the given `types`."""

    label: str
    function: Callable[..., Args] = field(repr=False)
    types: Sequence[ArrayType] = field(repr=False)

    def evaluate(self, xp: Namespace, *args: Data) -> tuple[Data, ...]:
        if xp is not np:
            raise UnsupportedError(
                f"this array library has no operation {self.label}, which needs NumPy"
            )
        # The function may keep or overwrite what it is given, which may be scratch memory.
        with outside_transforms():
            ys = self.function(*[x.copy() if type(x) is np.ndarray else x for x in args])
        return tuple(self._fitted(unboxed(y), of) for y, of in zip(ys, self.types, strict=True))

    def _fitted(self, y: Data, of: ArrayType) -> Data:
        if np.shape(y) != of.shape or not np.can_cast(np.result_type(y), of.dtype, "same_kind"):
            raise ShapeError(
                f"{self.label} gave {type_of(np.asarray(y))} where {of} was due",
                "Under jit and vmap, a result's shape and dtype must follow from the arguments'.",
            )
        y = np.array(y, of.dtype)
        return y.item() if of.weak else y[()]

    def infer(self, *types: ArrayType) -> tuple[ArrayType, ...]:
        return tuple(self.types)

    def _refuse(self, *_: Data) -> NoReturn:
        raise UnsupportedError(
            f"algrad cannot see into {self.label}, and so cannot differentiate it",
            "For forward mode or a second derivative, write the rules with NumPy's functions, and "
            "let fwd call\n  the custom_vjp function itself.",
        )

    jvp = vjp = _refuse  # type: ignore[assignment]

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        size = batch_size(args, batched)

        def loop(*xs: Data) -> Args:
            ys = [np.empty((size, *of.shape), of.dtype) for of in self.types]
            # A branch that few examples take is given copies of one of them in place of the rest.
            first: dict[tuple[bytes, ...], int] = {}
            for i in range(int(size)):
                key = tuple(x[i].tobytes() for x, flag in zip(xs, batched) if flag)
                if (seen := first.setdefault(key, i)) < i:
                    found = tuple(y[seen] for y in ys)
                else:
                    found = self.evaluate(np, *(x[i] if f else x for x, f in zip(xs, batched)))
                for y, row in zip(ys, found):
                    y[i] = row
            return ys

        types = [ArrayType((size, *shape_of(of)), of.dtype) for of in self.types]
        return g.bind(replace(self, function=loop, types=types), *args)
