"""Lets transforms take numbers that are not NumPy's, by finding the algebra that they belong to."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from functools import wraps
from typing import NamedTuple, TypeVar, cast

import numpy as np

from algrad.algebra import hooks, trees
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import Handle
from algrad.algebra.protocols import Algebra
from algrad.algebra.records import is_dataclass_instance
from algrad.algebra.trees import Tree
from algrad.backends.eval import NUMPY
from algrad.backends.interpreter import unboxed
from algrad.backends.lifted import Lifted
from algrad.backends.plain import Running
from algrad.introspection import is_derived_from

F = TypeVar("F", bound=Callable[..., Data])
_NATIVE = frozenset({float, int, bool, np.float64, np.float32})


class Kind(NamedTuple):
    """A kind of foreign number. `algebra` is given the leaves of that kind."""

    includes: Callable[[Data], bool]
    algebra: Callable[[Sequence[Data]], Algebra]


def _from_library(name: str) -> Callable[[Data], bool]:
    """A test that does not import the library."""
    return lambda x: is_derived_from(type(x), (name,))


def _named_algebra(leaves: Sequence[Data]) -> Algebra:
    first = leaves[0]
    elements = first.flat if isinstance(first, np.ndarray) else [first]
    algebra: Algebra = next(x for x in elements if USERS.includes(x)).__algebra__()
    return algebra


def _exact_algebra(leaves: Sequence[Data]) -> Algebra:
    from algrad.backends.exact import Rational

    return Rational()


def _is_device_array(x: Data) -> bool:
    is_tensor = hasattr(x, "__dlpack_device__") and hasattr(x, "device")
    return is_tensor or hasattr(x, "__array_namespace__")


def is_tracer(x: Data) -> bool:
    """Whether `x` is an array inside one of JAX's transforms, and so may have no contents."""
    jax = sys.modules.get("jax")
    return hasattr(jax, "core") and isinstance(x, jax.core.Tracer)  # type: ignore[union-attr]


def _device_algebra(leaves: Sequence[Data]) -> Algebra:
    from algrad.backends.devices import device_algebra

    return device_algebra(leaves)


USERS = Kind(lambda x: hasattr(type(x), "__algebra__"), _named_algebra)
SYMBOLIC = Kind(_from_library("sympy"), lambda leaves: hooks.Symbolic())
EXACT = Kind(_from_library("fractions"), _exact_algebra)
DEVICE = Kind(_is_device_array, _device_algebra)
KINDS = USERS, SYMBOLIC, EXACT, DEVICE  # where several meet, the first takes in the others


def kind_of(leaf: Data) -> Kind | None:
    """The kind of a foreign leaf, or None for NumPy's numbers, values and other objects."""
    if type(leaf) in _NATIVE or isinstance(leaf, Handle | np.generic | type):
        return None
    if not isinstance(leaf, np.ndarray):
        return next((kind for kind in KINDS if kind.includes(leaf)), None)
    if leaf.dtype.kind != "O":
        return None
    found = set(map(kind_of, {type(x): x for x in leaf.flat}.values()))
    return next((kind for kind in (USERS, SYMBOLIC) if kind in found), EXACT)


def default_algebra(leaves: Sequence[Data]) -> Algebra:
    """The algebra that computes on these leaves, whose module loads only if it is needed."""
    kinds = [kind_of(leaf) for leaf in leaves]
    if not any(kinds):
        return NUMPY
    first = next(kind for kind in KINDS if kind in kinds)
    return first.algebra([leaf for leaf, kind in zip(leaves, kinds) if kind is first])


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
        if any(map(is_dataclass_instance, leaves)):
            opened = trees.opened((args, options))
            if DEVICE in map(kind_of, within := trees.leaves_of(opened)):
                (args, options), leaves = opened, within
        inner = default_algebra(leaves)
        if inner is NUMPY:
            return transformed(*args, **options)
        if any(map(is_tracer, leaves)):
            return hooks.call_staged(transformed, args, options)
        layer = Lifted(inner)
        with Running(layer, closes=False):
            args, options = _lift(layer, (args, options))
            result = transformed(*args, **options)
        return _lower(layer, result, [leaf for leaf in leaves if kind_of(leaf)])

    return cast(F, lifted)


def _lift(layer: Lifted, tree: Tree) -> Tree:
    return trees.tree_map(lambda x: layer.constant(x) if kind_of(x) else x, tree)


def _lower(layer: Lifted, tree: Tree, inputs: Sequence[Data]) -> Tree:
    """A transform's results as bare data, of the same kind as its foreign `inputs`."""
    inner = layer.inner

    def lowered(y: Data) -> Data:
        y = unboxed(y)
        if layer.owns(y):
            return inner.export_result(y.payload, inputs)
        if isinstance(y, np.ndarray | np.generic) and y.dtype.kind in "fc":
            return inner.export_result(inner.constant(y), inputs)
        if isinstance(y, Pullback):
            return Pullback(lambda seed: _lower(layer, y(_lift(layer, seed)), inputs))
        return y

    return trees.tree_map(lowered, trees.opened(tree))
