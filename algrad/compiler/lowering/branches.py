"""Lets a branch change an array in place, so that `if c: x[i] = v` costs O(1) and not a copy."""

from __future__ import annotations

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Args
from algrad.algebra.operations.indexing import Write
from algrad.algebra.program import Program, Var
from algrad.control.cond import Cond
from algrad.control.scan import Scan
from algrad.control.staged import split
from algrad.control.while_loop import WhileLoop


def with_carry(op: Cond, args: Args) -> tuple[Cond, list[Var], list[Data], list[int]]:
    """An equal `cond` whose branches both take some arrays first, and give new versions first.

    Also those arrays, the other operands, and the old position of each result.
    """
    sides = list(zip((op.if_true, op.if_false), split(args[1:], len(op.if_true.inputs))))
    carried: dict[Var, int] = {}
    for j, of in enumerate(op.infer()):
        x = _operand_behind(op, args, j) if of.shape else None
        if type(x) is Var and x.type == of and all(_count(xs, x) < 2 for _, xs in sides):
            carried.setdefault(x, j)
    order = [*carried.values(), *(j for j in range(len(op.infer())) if j not in carried.values())]
    branches, rest = [], [args[0]]
    for branch, xs in sides:
        pairs = list(zip(branch.inputs, xs))
        own = {x: given for given, x in pairs if type(x) is Var and x in carried}
        others = [(given, x) for given, x in pairs if given not in own.values()]
        inputs = [own.get(x) or Var(x.type) for x in carried] + [given for given, _ in others]
        branches.append(Program(inputs, branch.instructions, [branch.outputs[j] for j in order]))
        rest += [x for _, x in others]
    return Cond(*branches), list(carried), rest, order


def _count(xs: Args, x: Var) -> int:
    return sum(y is x for y in xs)


def _operand_behind(op: Cond, args: Args, j: int) -> Data:
    """The operand of which result `j` is a later version in either branch, or None."""
    for branch, xs in zip((op.if_true, op.if_false), split(args[1:], len(op.if_true.inputs))):
        x = branch.outputs[j]
        for step in reversed(branch.instructions):
            if type(x) is Var and x in step.results:
                k, inner = step.results.index(x), step.op
                is_carried = type(inner) is WhileLoop or (type(inner) is Scan and k < inner.carried)
                if is_carried or isinstance(inner, Write):
                    x = step.args[k]
                else:
                    x = _operand_behind(inner, step.args, k) if type(inner) is Cond else None
        if type(x) is Var:
            return xs[branch.inputs.index(x)]
    return None
