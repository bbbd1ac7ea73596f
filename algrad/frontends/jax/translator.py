"""Traces a function of JAX on the types of algrad's values, and runs its jaxpr on them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import jax
import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import ArrayType, Data, type_of
from algrad.algebra.dispatch import is_value, snapshot
from algrad.algebra.operation import Args
from algrad.algebra.trees import Tree
from algrad.control.staged import select, unselect
from algrad.frontends.jax.interpreter import JaxprInterpreter, is_key, numpy_dtype
from algrad.frontends.jax.sizes import DimensionVariables
from algrad.frontends.translation.observer import Observer
from algrad.numpy.operands import as_writable


@dataclass
class JaxTree:
    """A tree that only JAX can flatten, such as a model of Equinox, as a node of algrad's trees."""

    arrays: Args
    rebuild: Callable[[Args], Tree]


trees.register_node(JaxTree, lambda x: (x.arrays, x.rebuild), lambda f, xs: JaxTree(xs, f))


def _is_array(x: Data) -> bool:
    return isinstance(x, jax.Array | jax.ShapeDtypeStruct | np.ndarray) and not is_key(x)


def _split(tree: Tree, wanted: Callable[[Data], bool]) -> JaxTree:
    leaves, structure = jax.tree.flatten(tree)
    flags = list(map(wanted, leaves))

    def rebuild(arrays: Args) -> Tree:
        pairs = zip(unselect(arrays, flags), leaves)
        return structure.unflatten([old if new is None else new for new, old in pairs])

    return JaxTree(select(leaves, flags), rebuild)


class Translator:
    def __init__(self, f: Callable[..., Tree]) -> None:
        self.function, self._model = f, _split(f, _is_array)
        self.uses_bfloat16 = False

    def _type_of(self, x: Data) -> ArrayType:
        self.uses_bfloat16 |= x.dtype == jax.numpy.bfloat16
        return ArrayType(tuple(x.shape), numpy_dtype(x.dtype, is_dry=True))

    def weight_types(self) -> list[ArrayType]:
        return list(map(self._type_of, self._model.arrays))

    def as_spec(self, argument: Tree) -> Tree:
        if _is_array(argument):
            return self._type_of(argument)
        tree = _split(argument, _is_array)
        if tree.arrays or isinstance(argument, jax.Array):
            return JaxTree(list(map(self._type_of, tree.arrays)), tree.rebuild)
        return argument

    def __call__(
        self, args: Sequence[Tree], options: Mapping[str, Tree], weights: Args, observer: Observer
    ) -> Tree:
        given = jax.tree.map(
            lambda x: x.rebuild(x.arrays) if isinstance(x, JaxTree) else x, (args, dict(options))
        )
        model = self._model.rebuild(weights or self._model.arrays)
        inputs = _split(
            (model, given),
            lambda x: (
                is_value(x)
                or isinstance(x, np.ndarray | np.generic)
                or (type(x) is float and not observer.dry)
            ),
        )
        types, results = list(map(type_of, inputs.arrays)), list[JaxTree]()

        def flat(*arrays: Data) -> Args:
            f, (args, options) = inputs.rebuild(arrays)
            results[:] = [
                _split(f(*args, **options), lambda y: isinstance(y, jax.Array | np.ndarray))
            ]
            return results[0].arrays

        def make_jaxpr(shapes: Args) -> Data:
            specs = [
                jax.ShapeDtypeStruct(shape, self._dtype(of), weak_type=of.weak)
                for shape, of in zip(shapes, types)
            ]
            return jax.make_jaxpr(lambda *arrays: flat(*arrays))(
                *specs
            )  # a new one misses JAX's cache

        variables = DimensionVariables([of.shape for of in types])
        with jax.enable_x64(jax.config.jax_enable_x64 or _is_double(types)):
            jaxpr = variables.trace(make_jaxpr)
            ys = JaxprInterpreter(variables, observer).run(jaxpr, *inputs.arrays)
        return results[0].rebuild(
            [snapshot(y) if is_value(y) else as_writable(np.array(y)[()], ()) for y in ys]
        )

    def _dtype(self, of: ArrayType) -> Data:
        if of.dtype == np.float16 and self.uses_bfloat16:
            return jax.numpy.bfloat16
        return jax.dtypes.canonicalize_dtype(of.dtype)


def _is_double(types: Sequence[ArrayType]) -> bool:
    """Whether an array is in double precision, or else there are only Python's numbers."""
    inexact = [of for of in types if of.dtype.kind in "fc"]
    strong = [of for of in inexact if not of.weak] or inexact
    return any(np.finfo(of.dtype).bits == 64 for of in strong)
