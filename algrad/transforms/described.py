"""Traces a function on specs or examples, and names its inputs, for `formula` and `to_source`."""

from __future__ import annotations

import inspect
import keyword
import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager

from algrad.algebra import trees
from algrad.algebra.arraytype import FLOAT, ArrayType, Data, type_of
from algrad.algebra.program import eliminate_dead_code
from algrad.algebra.trees import Tree
from algrad.backends.plain import Running
from algrad.backends.trace import Trace
from algrad.errors import NeedsDataError, UsageError, user_frame
from algrad.shapes.env import SHAPE_ENV, ShapeEnv
from algrad.shapes.sizes import Size, names_of
from algrad.shapes.specs import canonical_name, parse_spec
from algrad.transforms.arguments import Function, mark_as_argument
from algrad.transforms.control import NumericLeaves


class NamedProgram:
    """The traced `program` of a function, with names for its inputs.

    `parameters` are the function's own. Each input is a leaf of one of them: `names` has an
    identifier for it, and `sources` the code that reads it, such as `params["w"]`.
    """

    def __init__(
        self, f: Function, specs: Sequence[Tree], trace: Trace, reserved: Set[str] = frozenset()
    ) -> None:
        leaves, structure = trees.flatten(tuple(specs))
        types = [_type(leaf) for leaf in leaves]
        self.sizes = set(names_of(*(n for of in types if of for n in of.shape)))
        self.parameters: list[str] = []
        for name in _parameter_names(f, len(specs)):
            self.parameters.append(fresh_name(name, {*reserved, *self.sizes, *self.parameters}))
        accessors = [accessor for accessor, of in zip(structure.accessors(), types) if of]
        self.sources = [a[1:].codify(self.parameters[a.path[0]]) for a in accessors]
        self.names = self._input_names([a.path for a in accessors], reserved)
        with Running(trace), _sizes_stay_named():
            values = [
                mark_as_argument(trace.variable(of), of) if of else leaf
                for leaf, of in zip(leaves, types)
            ]
            self.result = NumericLeaves(
                trees.without_labels(f(*trees.unflatten(structure, values)))
            )
            program, captured = trace.program(self.result.leaves)
        if captured:
            raise UsageError(
                "the function uses a transformed value that is not its argument",
                "Pass it in as an argument, and describe it with a spec.",
            )
        self.program = eliminate_dead_code(program)

    def _input_names(self, paths: Sequence[tuple[Data, ...]], reserved: Set[str]) -> list[str]:
        """Name each input after its parameter, its key in a tree, or else its whole path."""
        taken, names = {*reserved, *self.sizes, *self.parameters}, []
        keys = Counter(path[-1] for path in paths)
        for place, *path in paths:
            name = self.parameters[place]
            if path:
                key = path[-1]
                is_clear = isinstance(key, str) and keys[key] == 1 and key not in taken
                name = fresh_name(key if is_clear else "_".join(map(str, [name, *path])), taken)
            taken.add(name)
            names.append(name)
        return names


class NeedsIntegerError(NeedsDataError):
    """Code has asked for the number that a named size stands for. `module` has its globals."""

    module: dict[str, Data] | None = None


class _NamedSizeEnv(ShapeEnv):
    """Refuses to give a named size a number, so that the result holds for every size."""

    def integer(self, size: Size) -> int:
        error = NeedsIntegerError(
            f"this needs a real integer, but {size} is a named size",
            "Write x.shape[0] for len(x), make arrays with algrad.numpy, and use whole arrays in "
            "place of a loop;\n  or give the size as a number.",
        )
        error.module = frame.f_globals if (frame := user_frame()) else None
        raise error


@contextmanager
def _sizes_stay_named() -> Iterator[None]:
    token = SHAPE_ENV.set(_NamedSizeEnv())
    try:
        yield
    finally:
        SHAPE_ENV.reset(token)


def fresh_name(wish: str, taken: set[str]) -> str:
    """An identifier like `wish` that is not taken."""
    name = re.sub(r"\W", "_", canonical_name(wish))
    name = name if name.isidentifier() else "x_" + re.sub(r"\W", "_", wish, flags=re.ASCII)
    while name in taken or keyword.iskeyword(name):
        name += "_"
    return name


def _type(leaf: Data) -> ArrayType | None:
    if isinstance(leaf, str):
        shape, dtype = parse_spec(leaf)
        return ArrayType(shape, FLOAT if dtype is None else dtype)
    return type_of(leaf) if trees.is_numeric(leaf) and type(leaf) is not bool else None


def _parameter_names(f: Function, n: int) -> list[str]:
    try:
        signature = inspect.signature(f)
    except ValueError:  # a builtin
        return ["x"] if n == 1 else [f"x{k}" for k in range(n)]
    try:
        bound = signature.bind(*range(n))
    except TypeError as error:
        raise UsageError(
            f"{n} specs do not fit the parameters {signature}: {error}",
            'Give one for each parameter, such as "n d" for a matrix or "" for a scalar.',
        ) from None
    names: list[str] = []
    for name, places in bound.arguments.items():
        several = isinstance(places, tuple)
        names += [f"{name}{k}" for k in range(len(places))] if several else [name]
    return names
