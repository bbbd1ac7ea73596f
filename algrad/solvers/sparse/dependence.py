"""The algebra that finds which elements of a program's input each of its results can depend on.

It is an abstract interpreter. A constant is computed, since indices, masks and zeros decide a
pattern. Anything else is an `Unknown`, with a node of a dependency graph for each element. An
operation with no rule here makes all its results depend on all its arguments: a pattern may have
too many entries, and never too few.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, is_inexact, type_of
from algrad.algebra.operation import Args, Call, Elementwise, Operation, is_builtin
from algrad.algebra.operations import accumulations, arithmetic, layout
from algrad.algebra.operations.comparison import Where
from algrad.algebra.operations.convolution import Convolve
from algrad.algebra.operations.fourier import Fft
from algrad.algebra.operations.guard import Guard
from algrad.algebra.operations.indexing import Gather, Scatter, Slice, Update
from algrad.algebra.operations.linalg.matrices import Stacked
from algrad.algebra.operations.products import Matmul
from algrad.algebra.operations.reductions import Reduction
from algrad.algebra.program import Inference, Program, Var
from algrad.algebra.protocols import Algebra
from algrad.backends.eval import NUMPY
from algrad.control.checkpoint import Checkpoint
from algrad.control.cond import Cond
from algrad.control.custom import Custom
from algrad.control.scan import Scan
from algrad.control.while_loop import WhileLoop
from algrad.solvers.sparse.pattern import Pattern
from algrad.solvers.sparse.reachability import EMPTY, MOST_ENTRIES, DependencyGraph

_MOST_EDGES = MOST_ENTRIES // 2  # for one operation, past which its rule is a coarser one


def pattern_of(program: Program, use_masks: bool = True, most: int = MOST_ENTRIES) -> Pattern:
    """The pattern of the program's one result in its first input. Both are vectors.

    Without `use_masks`, no entry is dropped for a constant condition or a factor of zero.
    """
    g = Dependence(use_masks)
    args = [Unknown(x.type) for x in program.inputs]
    args[0].nodes = inputs = g.graph.nodes(args[0].shape)
    (y,) = program.run(g, *args)
    return g.graph.pattern(_nodes(y), inputs, most)


def fingerprint(program: Program) -> list[object]:
    """Equal for two programs only if they have the same operations and constants."""
    numbers = {x: i for i, x in enumerate(program.inputs)}

    def operand(x: Data) -> object:
        return numbers[x] if type(x) is Var else (type_of(x), np.asarray(x).tobytes())

    found: list[object] = [x.type for x in program.inputs]
    for step in program.instructions:
        found.append(
            (_identity(step.op), *map(operand, step.args), *(y.type for y in step.results))
        )
        for y in step.results:
            numbers[y] = len(numbers)
    return [*found, *map(operand, program.outputs)]


def _identity(op: Operation) -> object:
    if isinstance(op, Cond | Scan | WhileLoop | Checkpoint):
        fields = (tuple(fingerprint(x)) if type(x) is Program else x for x in vars(op).values())
        return type(op), *fields
    if isinstance(op, Guard):
        return type(op.error), str(op.error)
    comparable = is_builtin(op) and isinstance(op, Hashable)
    return (op if comparable else object()) if vars(op) else type(op)


class Unknown:
    """An array of unknown contents. `nodes` has its shape, or is None if it depends on nothing."""

    __slots__ = ("dtype", "nodes", "shape", "weak")

    def __init__(self, of: ArrayType, nodes: Data = None) -> None:
        self.shape: Data = of.shape
        self.dtype, self.weak = of.dtype, of.weak
        self.nodes = None if nodes is None or not is_inexact(of) else _spread(nodes, of.shape)


def _spread(x: Data, shape: Data) -> Data:
    return x if np.shape(x) == shape else np.broadcast_to(x, shape)


def _is_known(x: Data) -> bool:
    return type(x) is not Unknown


def _depends(x: Data) -> bool:
    return type(x) is Unknown and x.nodes is not None


def _nodes(x: Data) -> Data:
    return x.nodes if _depends(x) else _spread(EMPTY, type_of(x).shape)


class Dependence(Algebra):
    """Each rule takes an operation, its result's type and its arguments, and gives the nodes."""

    def __init__(self, use_masks: bool) -> None:
        self.graph, self._use_masks, self._infer = DependencyGraph(), use_masks, Inference()

    def apply(self, op: Operation, *args: Data) -> Data:
        if all(map(_is_known, args)) and is_builtin(op) and not isinstance(op, Call):
            # It may be in a branch that is never taken, so its errors are not ours to report.
            with suppress(ValueError, IndexError, ArithmeticError), np.errstate(all="ignore"):
                return NUMPY.apply(op, *args)
        if isinstance(op, Scan | Checkpoint | Custom):
            return op.expand(self, *args)
        if isinstance(op, Cond):
            return tuple(self._cond(op, *args))
        if isinstance(op, WhileLoop):
            return tuple(self._while_loop(op, *args))
        of = self._infer(op, args)
        kind = next((kind for kind in type(op).__mro__ if kind in _RULES), Operation)
        if not any(map(_depends, args)):
            return tuple(map(Unknown, of)) if type(of) is tuple else Unknown(of)
        if type(of) is tuple:
            rule = _RULES[kind if kind is Stacked else Operation]
            return tuple(Unknown(each, rule(self, op, each, *args)) for each in of)
        return Unknown(of, _RULES[kind](self, op, of, *args))

    def _union(self, shape: Data, *xs: Data) -> Data:
        """Nodes of the given shape, over all the elements of the `xs` that broadcast with each."""
        return self.graph.nodes(shape, *(x.nodes for x in xs if _depends(x)))

    def _dense(self, op: Operation, y: Unknown, *args: Data) -> Data:
        return self._union((), *args)

    def _moved(self, op: Operation, y: Unknown, *args: Data) -> Data:
        """An operation that only moves elements moves their nodes in the same way."""
        return op.evaluate(np, *map(_nodes, args))

    def _elementwise(self, op: Operation, y: Unknown, *args: Data) -> Data:
        tracked = list(filter(_depends, args))
        return tracked[0].nodes if len(tracked) == 1 else self._union(y.shape, *tracked)

    def _where(self, op: Operation, y: Unknown, condition: Data, a: Data, b: Data) -> Data:
        if self._use_masks and _is_known(condition):
            return np.where(condition, _nodes(a), _nodes(b))
        return self._union(y.shape, a, b)

    def _multiply(self, op: Operation, y: Unknown, a: Data, b: Data) -> Data:
        x, factor = (a, b) if _is_known(b) else (b, a)
        # A scalar factor is a parameter, which will be something else tomorrow. An array is a mask.
        if self._use_masks and _is_known(factor) and np.ndim(factor):
            return np.where(factor != 0, x.nodes, EMPTY)
        return self._elementwise(op, y, a, b)

    def _reduction(self, op: Reduction, y: Unknown, x: Data) -> Data:
        return self._union(op.kept_shape(x), x).reshape(y.shape)

    def _along_rows(self, op: Operation, y: Unknown, *args: Data) -> Data:
        return self._union((*y.shape[:-1], 1), *args)

    def _prefix(self, op: Operation, y: Unknown, *args: Data) -> Data:
        return self._running_unions(self._union(y.shape, *args))

    def _running_unions(self, x: Data) -> Data:
        """Brent and Kung's scan. A chain would be simpler, but the search pays for each level."""
        nodes, odd, even = x.copy(), x[..., 1::2], x[..., 2::2]
        if x.shape[-1] > 1:
            pairs = self._running_unions(self.graph.nodes(odd.shape, odd, x[..., :-1:2]))
            nodes[..., 1::2] = pairs
            nodes[..., 2::2] = self.graph.nodes(even.shape, even, pairs[..., : even.shape[-1]])
        return nodes

    def _per_matrix(self, op: Operation, y: Unknown, *args: Data) -> Data:
        stack = np.broadcast_shapes(*(_nodes(x).shape[:-2] for x in args))
        if y.shape[: len(stack)] != stack:
            return self._union((), *args)
        nodes = self._union((*stack, 1, 1), *args)
        return nodes.reshape(stack + (1,) * len(y.shape[len(stack) :]))

    def _convolve(self, op: Convolve, y: Unknown, *args: Data) -> Data:
        short, long = sorted(map(_nodes, args), key=lambda x: x.shape[-1])
        if short.size * y.shape[-1] > _MOST_EDGES:
            return self._along_rows(op, y, *args)
        places = np.arange(y.shape[-1])[:, None] + op.start - np.arange(short.shape[-1])
        outputs, taps = np.nonzero((places >= 0) & (places < long.shape[-1]))
        nodes = self.graph.nodes(y.shape)
        self.graph.link(nodes[..., outputs], short[..., taps])
        self.graph.link(nodes[..., outputs], long[..., places[outputs, taps]])
        return nodes

    def _matmul(self, op: Operation, y: Unknown, a: Data, b: Data) -> Data:
        left, right = (x if _is_known(x) else _nodes(x) for x in (a, b))
        left, right = np.atleast_2d(left), right if right.ndim > 1 else right[:, None]
        stack = np.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        nodes = self.graph.nodes((*stack, left.shape[-2], right.shape[-1]))
        if _depends(b):
            self._link_rows(nodes, left if _is_known(a) else None, right)
        if _depends(a):
            self._link_rows(nodes.mT, right.mT if _is_known(b) else None, left.mT)
        return nodes.reshape(y.shape)

    def _link_rows(self, nodes: Data, matrix: Data, x: Data) -> None:
        """Link the nodes of `matrix @ x` to those of `x`. None stands for an unknown matrix."""
        if matrix is not None and not matrix.all():
            used = np.any(matrix, axis=tuple(range(matrix.ndim - 2)))
            if np.count_nonzero(used) * nodes[..., :1, :].size <= _MOST_EDGES:
                rows, columns = np.nonzero(used)
                return self.graph.link(nodes[..., rows, :], x[..., columns, :])
        self.graph.link(nodes, self.graph.nodes((*x.shape[:-2], 1, x.shape[-1]), x))

    def _gather(self, op: Gather, y: Unknown, x: Data, *indices: Data) -> Data:
        shape, places = _collapsed(x.shape, op.axis, indices)
        return op.evaluate(np, x.nodes if shape == x.shape else self._union(shape, x), *places)

    def _update(self, op: Update, y: Unknown, x: Data, v: Data) -> Data:
        nodes = _nodes(v)
        if op.add:
            before = Slice(op.index).evaluate(np, _nodes(x))
            nodes = self.graph.nodes(before.shape, before, nodes)
        return replace(op, add=False).evaluate(np, _nodes(x), nodes)

    def _scatter(self, op: Scatter, y: Unknown, x: Data, v: Data, *indices: Data) -> Data:
        if not op.add and all(map(_is_known, indices)):
            return op.evaluate(np, _nodes(x), _nodes(v), *indices)
        shape, places = _collapsed(x.shape, op.axis, indices)
        written = self.graph.nodes(shape)
        self.graph.link(Gather(op.axis).evaluate(np, written, *places), _nodes(v))
        return self.graph.nodes(y.shape, written, _nodes(x))

    def _cond(self, op: Cond, test: Data, *args: Data) -> Args:
        if self._use_masks and _is_known(test):
            return op.expand(self, test, *args)
        sides = op.expand(self, True, *args), op.expand(self, False, *args)
        return [Unknown(type_of(a), self._union(np.shape(a), a, b)) for a, b in zip(*sides)]

    def _while_loop(self, op: WhileLoop, *args: Data) -> Args:
        carry, for_test, for_body = op.parts(args)
        while _is_known(going := op.test.run(self, *carry, *for_test)[0]):
            if not going:
                return carry
            carry = op.body.run(self, *carry, *for_body)
        # After any number of passes, the carry is what it is now or what the body makes of it.
        nodes = [self._union(np.shape(x), x) for x in carry]
        carry = [Unknown(type_of(x), each) for x, each in zip(carry, nodes)]
        for each, y in zip(nodes, op.body.run(self, *carry, *for_body)):
            self.graph.link(each, _nodes(y))
        return carry


def _collapsed(shape: Data, axis: int, indices: Args) -> tuple[Data, list[Data]]:
    """A shape and its indices, with a single position on each axis whose index is unknown."""
    unknown = {axis + i for i, index in enumerate(indices) if not _is_known(index)}
    places = [i if _is_known(i) else np.zeros(i.shape, np.intp) for i in indices]
    return tuple(1 if i in unknown else n for i, n in enumerate(shape)), places


_MOVES = Slice, layout.Reshape, layout.Permute, layout.Broadcast, layout.Concat
_RULES: dict[type, Callable[..., Data]] = {
    Operation: Dependence._dense,
    **dict.fromkeys(_MOVES, Dependence._moved),
    Elementwise: Dependence._elementwise,
    Where: Dependence._where,
    arithmetic.Multiply: Dependence._multiply,
    Reduction: Dependence._reduction,
    accumulations.AlongLastAxis: Dependence._along_rows,
    Fft: Dependence._along_rows,
    accumulations.Accumulation: Dependence._prefix,
    accumulations.Recurrence: Dependence._prefix,
    Stacked: Dependence._per_matrix,
    Convolve: Dependence._convolve,
    Matmul: Dependence._matmul,
    Gather: Dependence._gather,
    Update: Dependence._update,
    Scatter: Dependence._scatter,
}
