"""One operation's derivative rule, run on numbers or on formulas.

There is no table of derivatives here. The rule that the stepper shows is the operation's own,
interpreted by an algebra that writes down what it is asked to compute.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from algrad.algebra.arraytype import ArrayType, Data, shape_of, type_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args, Call, Operation, infer_types, or_zeros
from algrad.algebra.operations.analytic import Finite
from algrad.algebra.operations.conversion import Astype
from algrad.algebra.operations.layout import Broadcast
from algrad.algebra.operations.linalg.spectra import Spectral
from algrad.algebra.protocols import Algebra
from algrad.algebra.value import Value
from algrad.backends.forward import Forward
from algrad.backends.graph.backward import pull_back
from algrad.backends.graph.record import Graph
from algrad.backends.interpreter import AbstractInterpreter
from algrad.display.notation import Math, applied, format_operation, literal
from algrad.display.tape import TapeNode

# A rule takes an algebra, the results of one operation, its operands and the incoming derivatives.
# It gives the outgoing derivatives.
Rule: TypeAlias = Callable[[Algebra, Sequence[TapeNode], Args, Args], Args]

_LONGEST = 400  # characters; a longer formula teaches nothing


def run_vjp(inner: Algebra, results: Sequence[TapeNode], args: Args, cotangents: Args) -> Args:
    """What the results' cotangents contribute to each operand that has a derivative."""
    g, flags = Graph(inner), [is_tracked(x) for x in results[0].operands]
    xs = [g.variable(x) if flag else x for x, flag in zip(args, flags)]
    links = [y.link for y in _applied(g, results[0].op, results, xs)]
    wanted = [x.link for x, flag in zip(xs, flags) if flag]
    return pull_back(inner, list(zip(links, cotangents)), wanted)


def run_jvp(inner: Algebra, results: Sequence[TapeNode], args: Args, tangents: Args) -> Args:
    """The results' tangents, from that of each operand that has a derivative."""
    g, op, flags = Forward(inner), results[0].op, map(is_tracked, results[0].operands)
    if isinstance(op, Spectral):  # it was recorded for reverse mode, which treats ties otherwise
        op = replace(op, mode="forward")
    each = iter(tangents)
    xs = [g.wrap(x, next(each)) if flag else x for x, flag in zip(args, flags)]
    return [or_zeros(inner, y.link, y) for y in _applied(g, op, results, xs)]


def is_tracked(operand: TapeNode | Data) -> bool:
    return isinstance(operand, TapeNode) and operand.link is not None


def _applied(g: Algebra, op: Operation | None, results: Sequence[TapeNode], xs: Args) -> Args:
    assert op is not None
    with np.errstate(all="ignore"):  # the recorded run has given its warnings already
        y = g.bind(op, *xs)
    return [y if node.position is None else y[node.position] for node in results]


class MathAlgebra(AbstractInterpreter):
    """An algebra whose values are `Math`.

    The first operation that it meets is the one being explained, so its results are written as
    `names`, and not as formulas.
    """

    def __init__(self, names: dict[int | None, Math]) -> None:
        super().__init__()
        self._names = names

    def formula(self, math: Math, of: ArrayType) -> Value:
        return Value(self, math, None, of.shape, of.dtype)

    def apply(self, op: Operation, *args: Data) -> Data:
        types, operands = infer_types(op, [type_of(x) for x in args]), [*map(_as_math, args)]
        names, self._names = self._names, {}
        if type(op) in (Astype, Finite) or (type(op) is Broadcast and not is_value(args[0])):
            whole = operands[0]  # none of these would be written on a blackboard
        else:
            whole = format_operation(op, operands, [shape_of(x) for x in args])
        if len(whole.text) > _LONGEST:
            raise OverflowError
        if not isinstance(types, tuple):
            return self.formula(names.get(None, whole), types)
        parts = (applied(f"{op.name}[{i}]", operands) for i in range(len(types)))
        return tuple(self.formula(names.get(i, x), types[i]) for i, x in enumerate(parts))


def rule_as_math(
    rule: Rule,
    results: Sequence[TapeNode],
    show: Callable[[TapeNode], Math],
    incoming: Sequence[tuple[Math, ArrayType]],
) -> list[Math] | None:
    """The formulas of a rule, with nodes written by `show`; None if it has no short ones."""
    node = results[0]
    if isinstance(node.op, Call):
        return None
    g = MathAlgebra({y.position: show(y) for y in results})
    args = [g.formula(show(x), x.type) if isinstance(x, TapeNode) else x for x in node.operands]
    try:
        return [*map(_as_math, rule(g, results, args, [g.formula(*pair) for pair in incoming]))]
    except Exception:  # a user's rule may work only on real arrays, as when it calls C
        return None


def _as_math(x: Data) -> Math:
    math: Math = x.payload if is_value(x) else literal(x)
    return math
