"""Numbers that are not NumPy's: fractions, SymPy's expressions, other libraries' arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import TypeVar, cast

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import Data, type_of
from algrad.algebra.dispatch import Handle
from algrad.algebra.operation import Call, Operation
from algrad.algebra.protocols import Algebra
from algrad.algebra.trees import Tree
from algrad.algebra.value import Value
from algrad.backends.eval import NUMPY
from algrad.backends.interpreter import Interpreter, unboxed
from algrad.backends.plain import Running
from algrad.errors import NeedsDataError, UsageError

F = TypeVar("F", bound=Callable[..., Data])

_NATIVE = frozenset({float, int, bool, np.float64, np.float32})


def kind_of(leaf: Data) -> str | None:
    """Which algebra a leaf needs: "exact", "symbolic", "device", or None for NumPy's."""
    if type(leaf) in _NATIVE or isinstance(leaf, Handle | np.generic | type):
        return None
    if isinstance(leaf, np.ndarray):
        if leaf.dtype.kind != "O":
            return None
        return "symbolic" if "symbolic" in map(kind_of, leaf.flat) else "exact"
    libraries = {cls.__module__.partition(".")[0] for cls in type(leaf).__mro__}
    if "sympy" in libraries:
        return "symbolic"
    if "fractions" in libraries:
        return "exact"
    return "device" if hasattr(leaf, "__array_namespace__") or _is_tensor(leaf) else None


def _is_tensor(leaf: Data) -> bool:
    return hasattr(leaf, "__dlpack_device__") and hasattr(leaf, "device")


def default_algebra(leaves: Sequence[Data]) -> Algebra:
    """The algebra that computes on these leaves, whose module loads only if it is needed."""
    kinds = [kind_of(leaf) for leaf in leaves]
    if not any(kinds):
        return NUMPY
    if "symbolic" in kinds:
        from algrad.symbolic import Symbolic

        return Symbolic()
    if "exact" in kinds:
        from algrad.backends.exact import Rational

        return Rational()
    from algrad.backends.devices import device_algebra

    return device_algebra([leaf for leaf, kind in zip(leaves, kinds) if kind])


class Lifted(Interpreter):
    """Makes values of foreign data, so that NumPy's functions and operators reach `inner`."""

    def apply(self, op: Operation, *args: Data) -> Data:
        if isinstance(op, Call):  # its functions, too, must be given values
            return op.expand(self, *args)
        return self.unlinked(self.inner.bind(op, *self.unwrap(args)[0]))

    def unlinked(self, y: Data) -> Data:
        return tuple(map(self.wrap, y)) if type(y) is tuple else self.wrap(y)

    def reveal(self, value: Value, use: str, drops_derivative: bool) -> Data:
        data = value.payload
        is_numpys = isinstance(data, np.ndarray | np.generic) and data.dtype.kind != "O"
        if use == "conversion to an ndarray" and not is_numpys:
            raise UsageError(
                f"{use} would take {type_of(value)} out of {type(self.inner).__name__}",
                "Return the value from the transformed function, and convert it outside.",
            )
        if use.startswith("a Python branch") and kind_of(data) == "symbolic":
            try:
                np.asarray(data, bool)
            except TypeError:
                raise NeedsDataError(
                    f"{use} needs a truth value, but {data} depends on symbols",
                    "Choose with np.where or ag.cond.",
                ) from None
        return data

    def lift(self, tree: Tree) -> Tree:
        return trees.tree_map(lambda x: self.constant(x) if kind_of(x) else x, tree)

    def lower(self, tree: Tree, inputs: Sequence[Data]) -> Tree:
        def lowered(y: Data) -> Data:
            y = unboxed(y)
            if self.owns(y):
                return self.inner.export_result(y.payload, inputs)
            if isinstance(y, np.ndarray | np.generic) and y.dtype.kind in "fc":
                return self.inner.export_result(self.inner.constant(y), inputs)
            if isinstance(y, Pullback):
                return Pullback(lambda seed: self.lower(y(self.lift(seed)), inputs))
            return y

        return trees.tree_map(lowered, tree)


class Pullback:
    """A function from a result's cotangent to a tuple of the arguments' cotangents."""

    def __init__(self, function: Callable[[Tree], Tree]) -> None:
        self._function = function

    def __call__(self, cotangent: Tree) -> Tree:
        return self._function(cotangent)


def lifting(transformed: F) -> F:
    """Let a function that was written for values and ndarrays take foreign leaves too."""

    @wraps(transformed)
    def lifted(*args: Tree, **options: Tree) -> Tree:
        if not options and all(type(x) is np.ndarray and x.dtype.kind != "O" for x in args):
            return transformed(*args)
        leaves = trees.leaves_of((args, options))
        inner = default_algebra(leaves)
        if inner is NUMPY:
            return transformed(*args, **options)
        layer = Lifted(inner)
        with Running(layer, closes=False):
            result = transformed(*layer.lift(args), **layer.lift(options))
        return layer.lower(result, [leaf for leaf in leaves if kind_of(leaf)])

    return cast(F, lifted)
