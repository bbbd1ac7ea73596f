"""The arguments of one call, sorted into the inputs of a program and what selects the program."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import optree

from algrad.algebra import hooks, trees
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.algebra.operations.conversion import STOP_GRADIENT
from algrad.algebra.sparse_protocol import is_sparse
from algrad.algebra.tables import is_table
from algrad.algebra.trees import Tree
from algrad.backends.eval import NUMPY
from algrad.backends.foreign import DEVICE, kind_of
from algrad.backends.trace import Trace
from algrad.errors import UsageError
from algrad.transforms.arguments import Argnums, Function, mark_as_argument
from algrad.transforms.jit.draws import Draws

_INPUT, _GENERATOR, _STATIC = range(3)


def static_places(f: Function, argnums: Argnums) -> frozenset[int | str]:
    """The positions, and the names by which the same arguments may be passed."""
    numbers = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    names = []
    with suppress(ValueError):  # a builtin may have no signature
        parameters = list(inspect.signature(f).parameters) if numbers else []
        names = [name for i, name in enumerate(parameters) if i in numbers]
    return frozenset([*numbers, *names])


class Signature:
    """Calls with equal `key`s run one program, on their `inputs`."""

    def __init__(self, args: Sequence[Tree], options: Tree, static: Collection[int | str]) -> None:
        self.statics: dict[int | str, Tree] = {}
        if static:
            self.statics = {
                i: x for i, x in enumerate(args) if i in static or i - len(args) in static
            }
            self.statics |= {name: x for name, x in options.items() if name in static}
            args = tuple(None if i in self.statics else x for i, x in enumerate(args))
            options = {name: x for name, x in options.items() if name not in static}
        key: list[object] = [(place, _static_key(x)) for place, x in self.statics.items()]

        def note_order(node: Tree) -> bool:
            # To optree, dicts in different orders are equal. SciPy's DOK arrays are dicts too.
            if isinstance(node, dict) and not is_sparse(node):
                key.append(tuple(node))
            return False

        call: Tree = args, options
        self.leaves, self.structure = optree.tree_flatten(
            call, note_order, namespace=trees.NAMESPACE
        )
        if any(map(is_sparse, self.leaves)):  # its entries are an input, and its pattern a key
            self.leaves, self.structure = trees.flatten(trees.with_sparse_nodes(call))
        self.inputs: list[Data] = []
        self.generators: list[np.random.Generator] = []
        self.roles: list[int] = []
        self.has_values = self.has_tables = self.foreign = False
        for leaf in self.leaves:
            if type(leaf) is np.ndarray and leaf.dtype.kind in "biufc":
                self.inputs.append(leaf)
                self.roles.append(_INPUT)
                key.append((leaf.shape, leaf.dtype))
            else:
                key.append(self._add(leaf))
        self.key = self.structure, *key

    def _add(self, leaf: Data) -> object:
        if is_value(leaf):
            self.has_values = True
            return None
        if isinstance(leaf, np.random.Generator):
            self.has_values |= type(leaf).__name__ == "Proxy"  # of an enclosing jit
            self.roles.append(_GENERATOR)
            self.generators.append(leaf)
            return _GENERATOR
        if is_table(leaf):  # `Compiled` calls again, with a tree of arrays in its place
            self.has_tables = True
            self.has_values |= hooks.holds_value(leaf)
            self.roles.append(_STATIC)
            return None
        kind = kind_of(leaf)
        is_array = kind or trees.is_numeric(leaf) or hasattr(leaf, "to_numpy")
        if type(leaf) is bool or not is_array:
            self.roles.append(_STATIC)
            return _static_key(leaf)
        self.has_values |= kind not in (None, DEVICE)  # nothing to compile for
        self.foreign |= kind is not None
        leaf = leaf if kind else NUMPY.bind(STOP_GRADIENT, leaf)  # converted as any operand is
        self.roles.append(_INPUT)
        self.inputs.append(leaf)
        return type(leaf), tuple(getattr(leaf, "shape", ())), getattr(leaf, "dtype", None)

    @property
    def is_flat(self) -> bool:
        """Whether the arguments are the program's inputs themselves."""
        args, options = self.structure.children()
        flat = all(child.is_leaf(strict=True) for child in args.children())
        same = len(self.leaves) == len(self.inputs)
        return flat and same and not options.num_children and not self.statics

    def arguments(self, trace: Trace, draws: Draws) -> tuple[list[Tree], dict[str, Tree]]:
        """What the function is given while it is traced."""
        values = iter([mark_as_argument(trace.variable(x), x) for x in self.inputs])
        leaves = [
            next(values) if role == _INPUT else draws.proxy() if role == _GENERATOR else leaf
            for leaf, role in zip(self.leaves, self.roles)
        ]
        args, options = trees.unflatten(self.structure, leaves)
        named = {name: x for name, x in self.statics.items() if isinstance(name, str)}
        return [self.statics.get(i, arg) for i, arg in enumerate(args)], options | named


def _static_key(x: object) -> object:
    """Tells apart what Python finds equal and a program does not: 1, 1.0 and True; 0.0 and -0.0."""
    if isinstance(x, tuple):
        return type(x), *map(_static_key, x)
    try:
        hash(x)
    except TypeError:
        raise UsageError(
            f"jit finds its compiled code by the static arguments, and this {type(x).__name__} "
            "cannot be hashed",
            "Pass a tuple or a frozen dataclass. To hold arrays, use a dict, a NamedTuple or an "
            "ag.nn.Layer.",
        ) from None
    return type(x), repr(x) if isinstance(x, float | complex) else x
