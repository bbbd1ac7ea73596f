"""From a call of a compiled function to its program, and from the program's results to a tree."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import Handle
from algrad.algebra.errors import UsageError
from algrad.algebra.operations.conversion import STOP_GRADIENT
from algrad.algebra.trees import Tree
from algrad.backends.eval import NUMPY
from algrad.backends.foreign import kind_of
from algrad.backends.plain import Running
from algrad.backends.trace import Trace
from algrad.compiler.pipeline import Replay, executable, simplified
from algrad.transforms.arguments import Function, mark_as_argument
from algrad.transforms.jit_draws import Draws, frozen_randomness_refused

if TYPE_CHECKING:
    from algrad.compiler.native import Native

_INPUT, _GENERATOR, _STATIC = range(3)


class Signature:
    """The arguments of one call: the `inputs` of a program, and the `key` that finds it."""

    __slots__ = (
        "foreign",
        "generators",
        "has_values",
        "inputs",
        "key",
        "leaves",
        "roles",
        "statics",
        "structure",
    )

    def __init__(self, args: Sequence[Tree], options: Tree, static: Sequence[int]) -> None:
        self.statics: dict[int, Tree] = {}
        if static:
            self.statics = {i % len(args): args[i] for i in static if -len(args) <= i < len(args)}
            args = tuple(None if i in self.statics else arg for i, arg in enumerate(args))
        self.leaves, self.structure = trees.flatten((args, options))
        self.inputs: list[Data] = []
        self.generators: list[np.random.Generator] = []
        self.roles: list[int] = []
        self.has_values = self.foreign = False
        key: list[object] = [self.structure, *map(_static_key, self.statics.values())]
        for leaf in self.leaves:
            if type(leaf) is np.ndarray and leaf.dtype.kind in "biufc":
                self.inputs.append(leaf)
                self.roles.append(_INPUT)
                key.append((leaf.shape, leaf.dtype))
            else:
                key.append(self._add(leaf))
        self.key = tuple(key)

    def _add(self, leaf: Data) -> object:
        if isinstance(leaf, Handle):
            self.has_values = True
            return None
        if type(leaf).__name__ in ("Generator", "Proxy") and isinstance(leaf, np.random.Generator):
            self.has_values |= type(leaf) is not np.random.Generator
            self.roles.append(_GENERATOR)
            self.generators.append(leaf)
            return _GENERATOR
        kind = kind_of(leaf)
        if kind is None and (
            type(leaf) is bool or not (trees.is_numeric(leaf) or hasattr(leaf, "to_numpy"))
        ):
            self.roles.append(_STATIC)
            return _static_key(leaf)
        self.has_values |= kind in ("exact", "symbolic")  # nothing to compile for
        self.foreign |= kind is not None
        leaf = leaf if kind else NUMPY.bind(STOP_GRADIENT, leaf)
        self.roles.append(_INPUT)
        self.inputs.append(leaf)
        return type(leaf), tuple(getattr(leaf, "shape", ())), getattr(leaf, "dtype", None)

    def arguments(self, trace: Trace, draws: Draws) -> tuple[list[Tree], dict[str, Tree]]:
        """What the function is given while it is traced."""
        values = iter([mark_as_argument(trace.variable(x), x) for x in self.inputs])
        leaves = [
            next(values) if role == _INPUT else draws.proxy() if role == _GENERATOR else leaf
            for leaf, role in zip(self.leaves, self.roles)
        ]
        args, options = trees.unflatten(self.structure, leaves)
        return [self.statics.get(i, arg) for i, arg in enumerate(args)], options


def _static_key(x: object) -> object:
    """Tells apart what Python finds equal and a program does not: 1, 1.0 and True; 0.0 and -0.0."""
    if isinstance(x, tuple):
        return type(x), *map(_static_key, x)
    try:
        hash(x)
    except TypeError:
        raise UsageError(
            f"jit finds its compiled code by the static arguments, and a {type(x).__name__} "
            "cannot be hashed",
            "Pass a tuple or a frozen dataclass, or register the class as a tree.",
        ) from None
    return type(x), repr(x) if isinstance(x, float | complex) else x


class Tracing:
    """The program of a function for one signature."""

    def __init__(self, f: Function, signature: Signature) -> None:
        trace = Trace()
        draws = Draws(trace)
        with Running(trace), frozen_randomness_refused(f, signature.leaves):
            args, options = signature.arguments(trace, draws)
            leaves, self.structure = trees.flatten(f(*args, **options))
            self.others = {i: x for i, x in enumerate(leaves) if not trees.is_numeric(x)}
            outputs = [x for i, x in enumerate(leaves) if i not in self.others]
            self.program, self.captured = trace.program(outputs)
        self.draws = draws.recorded


class Specialization:
    """A traced function, ready to run. `entry` takes the user's arguments directly, if any can."""

    def __init__(self, f: Function, signature: Signature, otherwise: Function) -> None:
        traced = Tracing(f, signature)
        self._structure, self._others, self._draws = traced.structure, traced.others, traced.draws
        self.reusable = not traced.captured
        self._direct = not self._others and _only_tuples(traced.structure)
        flat = trees.flatten((0,) * len(traced.program.outputs))[1]
        nest = traced.structure if self._direct else flat
        self._run: Native | Replay
        if traced.captured:
            self._run = Replay(traced.program, nest, traced.captured)
        elif signature.foreign:
            self._run = Replay(simplified(traced.program), nest)
        else:
            enters = self._direct and not traced.draws and _is_flat(signature)
            self._run = executable(traced.program, nest, otherwise if enters else None)
        self.entry = self._run.entry

    def call(self, signature: Signature) -> Tree:
        generators = signature.generators
        result = self._run(*signature.inputs, *(draw(generators[i]) for i, draw in self._draws))
        if self._direct:
            return result
        leaves = list(result)
        for i, other in self._others.items():
            leaves.insert(i, other)
        return trees.unflatten(self._structure, leaves)


def _only_tuples(tree: trees.Structure) -> bool:
    return tree.type in (None, tuple, type(None)) and all(map(_only_tuples, tree.children()))


def _is_flat(signature: Signature) -> bool:
    """Whether the arguments are the program's inputs themselves."""
    args, options = signature.structure.children()
    flat = all(child.is_leaf(strict=True) for child in args.children())
    same = len(signature.leaves) == len(signature.inputs)
    return flat and same and not options.num_children and not signature.statics
