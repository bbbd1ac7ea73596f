"""The arguments of one call, sorted into the inputs of a program and what selects the program."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Sequence
from contextlib import suppress
from types import FunctionType
from typing import NamedTuple

import numpy as np
import optree

from algrad.algebra import hooks, trees, views
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.algebra.locks import per_process_lock
from algrad.algebra.operations.conversion import STOP_GRADIENT
from algrad.algebra.records import is_dataclass_instance
from algrad.algebra.sparse_protocol import is_sparse
from algrad.algebra.tables import is_table
from algrad.algebra.trees import Tree
from algrad.algebra.value import Value
from algrad.backends.batch import Batch
from algrad.backends.eval import NUMPY
from algrad.backends.foreign import DEVICE, is_tracer, kind_of
from algrad.backends.forward import Forward
from algrad.backends.graph.record import Graph
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import running
from algrad.errors import UsageError
from algrad.transforms.arguments import Argnums, Function
from algrad.transforms.jit.objects import ObjectState, Place, Watch, holds_objects, static_key

# Held while an object's arrays are swapped for placeholders, and while any object is read.
SWAPPING = per_process_lock()
_PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}


def static_places(f: Function, argnums: Argnums) -> frozenset[int | str]:
    """The positions, and the names by which the same arguments may be passed."""
    numbers = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    names = []
    with suppress(ValueError):  # a builtin may have no signature
        parameters = list(inspect.signature(f).parameters) if numbers else []
        names = [name for i, name in enumerate(parameters) if i in numbers]
    return frozenset([*numbers, *names])


class JitCall(NamedTuple):
    f: Function
    args: Sequence[Tree]
    options: dict[str, Tree]
    static: Collection[int | str] = ()
    is_bound: bool = False  # whether `f` itself holds objects


class Signature:
    """Calls with equal `key`s run the same programs, on their `inputs`.

    An input's place is its position among the `leaves`, or its `Place` in the `state` of objects.
    """

    def __init__(self, call: JitCall, watch: Watch) -> None:
        self.call, (_, args, options, static, _) = call, call
        self.statics: dict[int | str, Tree] = {}
        if static:
            self.statics = {
                i: x for i, x in enumerate(args) if i in static or i - len(args) in static
            }
            self.statics |= {name: x for name, x in options.items() if name in static}
            args = tuple(None if i in self.statics else x for i, x in enumerate(args))
            options = {name: x for name, x in options.items() if name not in static}
        self.objects: list[object] = [call.f] if call.is_bound else []
        self.inputs: dict[int | Place, Data] = {}
        self.generators: dict[int | Place, np.random.Generator] = {}
        self.is_tracked = False  # by a transform outside, whose values have contents
        self.must_run_in_python = self.has_tables = self.foreign = False
        key: list[object] = [(place, self._static(x)) for place, x in self.statics.items()]
        key += self._flatten((args, options))
        for i, leaf in enumerate(self.leaves):
            if type(leaf) is np.ndarray and leaf.dtype.kind in "biufc":
                self.inputs[i] = leaf
                key.append((leaf.shape, leaf.dtype))
            elif type(leaf) is FunctionType:  # as most models hold, and quicker to tell here
                key.append(leaf)
            else:
                key.append(self._add(i, leaf))
        self.state = None
        if self.objects:
            with SWAPPING():
                self.state = ObjectState(self.objects, watch)
            key += self.state.key
            key += [(place, self._add(place, x)) for place, x in self.state.leaves.items()]
        self.key = self.structure, *key

    def _flatten(self, tree: Tree) -> list[Data]:
        """Set the `leaves` and `structure`, and return the keys of the dicts among the nodes."""
        keys: list[Data] = []
        records: list[object] = []

        def note(node: Tree) -> bool:
            if type(node) is np.ndarray:
                return True
            # To optree, dicts in different orders are equal. SciPy's DOK arrays are dicts too.
            if isinstance(node, dict) and not is_sparse(node):
                keys.append(static_key(tuple(node)))
            elif hasattr(node, "__dataclass_fields__") and is_dataclass_instance(node):
                records.append(node)
            return False

        self.leaves, self.structure = optree.tree_flatten(tree, note, namespace=trees.NAMESPACE)
        # The numbers in dataclasses, which are more often settings than data.
        self.fields = set(map(id, trees.leaves_of(trees.opened(records)))) if records else set()
        if records:
            tree = trees.opened(tree)
            self.leaves, self.structure = optree.tree_flatten(tree, note, namespace=trees.NAMESPACE)
        # The entries of a sparse array are an input, and its pattern is a key.
        if any(is_sparse(x) for x in self.leaves if type(x) is not np.ndarray):
            self.leaves, self.structure = trees.flatten(trees.with_sparse_nodes(tree))
        return keys

    def _add(self, place: int | Place, leaf: Data) -> Data:
        """Sort one leaf, and return its part of the key."""
        if is_value(leaf) and is_value(leaf := unboxed(leaf)):
            self.is_tracked = True
            self.must_run_in_python |= not _has_numpy_contents(leaf)
            self.inputs[place] = leaf
            return _key_of_value(leaf)
        if isinstance(leaf, np.random.Generator):
            self.must_run_in_python |= type(leaf).__name__ == "Proxy"  # of an enclosing jit
            self.generators[place] = leaf
            return np.random.Generator
        if is_table(leaf):  # `Compiled` calls again, with a tree of arrays in its place
            self.has_tables = True
            self.must_run_in_python |= hooks.holds_value(leaf)
            return None
        self.must_run_in_python |= type(leaf) is int and leaf.bit_length() > 63
        if self.must_run_in_python:
            return None
        kind = kind_of(leaf)
        is_array = kind or trees.is_numeric(leaf) or hasattr(leaf, "to_numpy")
        if type(leaf) is bool or not is_array:
            return self._static(leaf)
        self.must_run_in_python |= kind not in (None, DEVICE)  # nothing to compile for
        self.must_run_in_python |= kind is DEVICE and is_tracer(leaf)  # `lifting` stages the call
        self.foreign |= kind is not None
        leaf = leaf if kind else NUMPY.bind(STOP_GRADIENT, leaf)  # converted as any operand is
        self.inputs[place] = leaf
        if type(leaf) is np.ndarray:
            return leaf.shape, leaf.dtype
        return type(leaf), tuple(getattr(leaf, "shape", ())), getattr(leaf, "dtype", None)

    def _static(self, x: object) -> object:
        if holds_objects(x):
            self.objects.append(x)
            return type(x)
        try:
            hash(x)
        except TypeError:
            self.unhashable = x
            return None
        return static_key(x)

    unhashable: object = None

    def check_hashable(self) -> None:
        if self.unhashable is not None:
            raise UsageError(
                "jit finds its compiled code by the static arguments, and this "
                f"{type(self.unhashable).__name__} cannot be hashed",
                "Pass a tuple or a frozenset. To hold arrays, use a dict or a dataclass.",
            )

    @property
    def is_flat(self) -> bool:
        """Whether the arguments are the program's inputs themselves."""
        args, options = self.structure.children()
        flat = all(child.is_leaf(strict=True) for child in args.children())
        same = len(self.leaves) == len(self.inputs) and not (self.statics or self.objects)
        return flat and same and not options.num_children

    def arguments(self, given: dict[int | Place, Data]) -> tuple[list[Tree], dict[str, Tree]]:
        """New arguments for the function, with some leaves replaced."""
        leaves = [given.get(i, leaf) for i, leaf in enumerate(self.leaves)]
        args, options = trees.unflatten(self.structure, leaves)
        named = {name: x for name, x in self.statics.items() if isinstance(name, str)}
        return [self.statics.get(i, arg) for i, arg in enumerate(args)], options | named


def _has_numpy_contents(x: Data) -> bool:
    """Whether only derivatives and batches lie between this value and an ndarray or number."""
    if any(g.is_abstract for g in running()):
        return False
    while is_value(x):
        if type(x) is not Value or type(x.algebra) not in (Graph, Forward, Batch):
            return False
        x = x.payload
    return isinstance(x, np.ndarray | np.generic | int | float | complex) and not kind_of(x)


def _key_of_value(x: Value) -> object:
    """The key of the plain argument that `x` stands for."""
    if not views.is_scalar(x):
        return x.shape, x.dtype
    return (_PYTHON_TYPES[x.dtype.kind], (), None) if x.weak else (x.dtype.type, (), x.dtype)
