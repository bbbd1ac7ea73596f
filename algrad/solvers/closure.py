"""Closure conversion: a user's function as a program, and the values that it captured.

A solver can then call it on plain numbers, and a derivative rule can differentiate it later.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import ArrayType, Data, type_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args
from algrad.algebra.program import Program, Var, all_instructions, eliminate_dead_code
from algrad.algebra.protocols import Algebra
from algrad.algebra.questions import peek
from algrad.algebra.trees import Tree
from algrad.algebra.uses import Use
from algrad.algebra.value import Value
from algrad.backends.drivers import Flat
from algrad.backends.eval import NUMPY
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import Running, owner, running
from algrad.backends.trace import Trace
from algrad.compiler.executable import executable
from algrad.control.paths import all_paths
from algrad.control.scan import Scan
from algrad.control.staged import select, stage_loop, unselect
from algrad.control.while_loop import WhileLoop
from algrad.errors import NeedsDataError, UnsupportedError

_WORTH_COMPILING = 100_000  # operations. Replaying so many takes longer than a compilation.
_PASSES = 100  # that a loop is taken to make, for that count


class Kernel:
    """A program that a solver calls many times. Under `jit`, or once it is hot, it is compiled."""

    def __init__(self, program: Program) -> None:
        self.program = program = eliminate_dead_code(program)
        steps = [step.op for step in all_instructions(program)]
        has_loop = any(isinstance(op, Scan | WhileLoop) for op in steps)
        self._cost = len(steps) * (_PASSES if has_loop else 1)
        is_under_jit = any(isinstance(g, Trace) and g.is_compiled for g in running())
        self._work = math.inf if is_under_jit else 0
        self._compiled: Callable[..., Args] | None = None

    def __call__(self, *args: Data) -> Args:
        """The outputs for plain arguments. Nothing else refers to them."""
        if self._compiled is None:
            self._work += self._cost
            if self._work < _WORTH_COMPILING:
                return list(map(NUMPY.copy, self.program.run(NUMPY, *args)))
            nest = trees.flatten((0,) * len(self.program.outputs))[1]
            self._compiled = executable(self.program, nest, None)
        return self._compiled(*args)


@dataclass(eq=False)
class _ClosureCode:
    """The part of a closure that holds no value."""

    kernel: Kernel
    structure: trees.Structure  # of the function's result
    others: list[Data]  # its leaves, with None for each output of the program


class Closure:
    """Acts as the function that it was traced from. As a tree, its leaves are what it captured."""

    def __init__(self, code: _ClosureCode, captured: Args) -> None:
        self.code, self.captured = code, list(captured)
        self.kernel, self.program = code.kernel, code.kernel.program
        self._is_plain = not any(map(is_value, captured))

    @classmethod
    def of(cls, function: Callable[..., Tree], types: list[ArrayType], name: str) -> Closure:
        """Trace every path through `function`, on arguments of the given types."""
        layouts = []

        def flat(trace: Algebra, *xs: Data) -> Args:
            result = trees.with_sparse_nodes(trees.without_labels(function(*xs)))
            if trace.skips_handler:
                raise UnsupportedError(
                    f"a function given to {name} catches an arithmetic error, and cannot be traced",
                    "Test the argument with `if` or np.where, in place of the `try`.",
                )
            leaves, structure = trees.flatten(result)
            layouts.append((structure, [None if trees.is_numeric(y) else y for y in leaves]))
            if layouts[-1] != layouts[0] or any(map(callable, leaves)):
                raise UnsupportedError(
                    f"a function given to {name} must return arrays, in one structure, to be traced"
                )
            return select(leaves, list(map(trees.is_numeric, leaves)))

        program, captured = stage_loop(all_paths(flat), types, name)
        return cls(_ClosureCode(Kernel(program), *layouts[0]), captured)

    @property
    def result_type(self) -> ArrayType:
        """The type of the function's result as one array."""
        types = self.program.output_types
        lists = np.shape(trees.unflatten(self.code.structure, [0] * len(self.code.others)))
        return ArrayType((*lists, *types[0].shape), np.result_type(*(of.dtype for of in types)))

    def frozen(self) -> Closure:
        """The same function, with no derivative in what it captured."""
        return Closure(self.code, [owner(x).stop_gradient(x) for x in self.captured])

    def __call__(self, *xs: Data) -> Tree:
        pairs = zip(xs, self.program.inputs)
        if self._is_plain and not any(map(is_value, xs)):
            args = [np.asarray(x, like.dtype).reshape(like.shape)[()] for x, like in pairs]
            ys = self.kernel(*args, *self.captured)
        else:
            g = owner(*xs, *self.captured)
            args = [g.astype(g.reshape(unboxed(x), like.shape), like.dtype) for x, like in pairs]
            ys = self.program.run(g, *args, *self.captured)
        given = unselect(ys, [other is None for other in self.code.others])
        leaves = [other if y is None else y for y, other in zip(given, self.code.others)]
        return self.code.structure.unflatten(leaves)


trees.register_node(Closure, lambda f: (f.captured, f.code), Closure)


class Untraced:
    """A function that could not be traced, and so serves only where contents are at hand."""

    def __init__(self, function: Callable[..., Tree], error: Exception) -> None:
        self.function, self.error = function, error

    def __call__(self, *xs: Data) -> Tree:
        return self.function(*xs)

    def on_numbers(self, *xs: Data) -> Tree:
        return trees.tree_map(self._contents, self.function(*xs))

    def _contents(self, y: Data) -> Data:
        if is_value(y) and (y := peek(y)) is None:
            raise self.error
        return NUMPY.copy(y)


def closure(function: Callable[..., Tree], types: list[ArrayType], name: str) -> Closure | Untraced:
    """`function` in a form that a solver can call on plain numbers."""
    try:
        return Closure.of(function, types, name)
    except (TypeError, AttributeError, ValueError) as error:  # a real mistake will come again
        return Untraced(function, error)


def traced_near(function: Flat, xs: Args, name: str) -> tuple[Program, list[Value]]:
    """A program that is right at and near `xs`, and what it captured.

    It has all of the function's paths, or if those are too many, the one that `xs` take.
    """
    try:
        return stage_loop(all_paths(function), [type_of(x) for x in xs], name)
    except NeedsDataError:
        contents = list(map(peek, xs))
        if any(x is None for x in contents):
            raise
    trace = Trace(name)
    inputs = list(map(trace.variable, xs))
    trace.oracle = partial(_answer, trace, dict(zip(trace.inputs, contents)))
    with Running(trace):
        return trace.program(function(trace, *inputs))


def _answer(trace: Trace, known: dict[Var, Data], value: Value, use: Use) -> Data:
    """The contents of `value`, from running the instructions whose results are not yet `known`."""
    known.update({var: peek(x) for var, x in trace.captured().items()})
    if any(known[var] is None for var in trace.captured()):
        return None
    for step in trace.instructions:
        if step.results[0] not in known:
            y = NUMPY.bind(step.op, *[known[x] if type(x) is Var else x for x in step.args])
            known.update(zip(step.results, y if step.several else [y]))
    return known[value.payload]
