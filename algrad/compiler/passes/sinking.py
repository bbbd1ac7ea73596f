"""Moves a sum of matrix products out of a `scan`, where it becomes one long product.

The gradient of a recurrent network's weights is such a sum. Inside the loop, each pass would read
and write the whole gradient for only a few multiplications on each element.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Operation
from algrad.algebra.operations.arithmetic import ADD, CHAIN
from algrad.algebra.operations.layout import Permute
from algrad.algebra.operations.products import CHAIN_MATMUL, Matmul
from algrad.algebra.program import Instruction, Program, Var, eliminate_dead_code
from algrad.compiler.passes.builder import any_instruction
from algrad.compiler.passes.simplify import Simplifier
from algrad.control.scan import Scan

_SMALLEST_SUM = 1024  # elements. A smaller one stays in registers or the first cache.
_MOST_STACKED = 256 << 20  # bytes that the factors of one sum may take


class Factor(NamedTuple):
    """A variable of the body. Unless it `is_transposed`, its rows are the terms of the sum."""

    variable: Var
    is_transposed: bool


class ProductTerm(NamedTuple):
    """`left.T @ right`, which each pass adds to a carried sum."""

    op: Operation
    left: Factor
    right: Factor


def sink_products(program: Program) -> Program:
    """The program with each sum of products that a `scan` carries computed after the loop."""
    if not any_instruction(program, lambda x: type(x.op) is Scan and _terms(x.op)):
        return program
    return _Sinker.rewrite(program)


class _Sinker(Simplifier):
    def apply(self, op: Operation, *args: Data) -> Data:
        if type(op) is not Scan or not (terms := _terms(op)):
            return super().apply(op, *args)
        n, body = op.carried, op.body
        stacks = dict(zip(body.inputs[n : n + op.sequences], args[n:]))
        factors = [x.variable for term in terms.values() for x in (term.left, term.right)]
        rows = body.outputs[n:]
        rows += [x for x in dict.fromkeys(factors) if x not in stacks and not _is_in(x, rows)]
        kept = [i for i in range(n) if i not in terms]
        inputs = [body.inputs[i] for i in kept] + body.inputs[n:]
        outputs = [body.outputs[i] for i in kept] + rows
        body = eliminate_dead_code(Program(inputs, body.instructions, outputs))
        loop = replace(op, body=body, carried=len(kept))
        results = self.record(loop, [*(args[i] for i in kept), *args[n:]])
        stacks |= {x: y for x, y in zip(rows, results[len(kept) :]) if type(x) is Var}
        last = dict(zip(kept, results))
        for i, (product, *sides) in terms.items():
            left, right = (
                self._tall(stacks[x.variable], x, size)
                for x, size in zip(sides, op.body.inputs[i].shape)
            )
            last[i] = self.add(args[i], self.apply(product, self.matrix_transpose(left), right))
        return *(last[i] for i in range(n)), *results[len(kept) :][: len(op.body.outputs) - n]

    def _tall(self, stack: Data, factor: Factor, width: Data) -> Data:
        stack = self.matrix_transpose(stack) if factor.is_transposed else stack
        return self.reshape(stack, (factor.variable.type.size * stack.shape[0] // width, width))


def _is_in(x: Var, items: list[Data]) -> bool:
    return any(x is item for item in items)


def _terms(op: Scan) -> dict[int, ProductTerm]:
    """The carried matrices that nothing in the body reads, and to which it adds one product."""
    body = op.body
    sums = [i for i, x in enumerate(body.inputs[: op.carried]) if _is_large_matrix(x)]
    if not sums or not int(op.length) > 1:
        return {}
    made = {step.results[0]: step for step in body.instructions}
    operands = [*(x for step in body.instructions for x in step.args), *body.outputs]
    uses, found = Counter(x for x in operands if type(x) is Var), {}
    for i in sums:
        total, following = body.inputs[i], body.outputs[i]
        step = made.get(following) if type(following) is Var else None
        if not (step and step.op is ADD and step.args[0] is total and type(step.args[1]) is Var):
            continue
        is_alone = uses[total] == uses[following] == uses[step.args[1]] == 1
        if is_alone and step.args[1].type == total.type and (term := _term(made, step.args[1])):
            size = sum(int(x.variable.type.size) for x in (term.left, term.right))
            is_affordable = size * int(op.length) * total.dtype.itemsize <= _MOST_STACKED
            if size <= int(total.type.size) and is_affordable:
                found[i] = term
    return found


def _is_large_matrix(x: Var) -> bool:
    return len(x.shape) == 2 and x.dtype.kind == "f" and int(x.type.size) >= _SMALLEST_SUM


def _term(made: dict[Var, Instruction], y: Var) -> ProductTerm | None:
    step = made.get(y)
    if step is None or not all(type(x) is Var for x in step.args):
        return None
    if type(step.op) is Permute and step.op.axes == (1, 0):
        term = _term(made, step.args[0])
        return term and ProductTerm(term.op, term.right, term.left)
    shapes = [x.shape for x in step.args]
    if step.op is CHAIN and shapes == [(y.shape[0], 1), y.shape[1:]]:  # an outer product
        return ProductTerm(CHAIN_MATMUL, *(Factor(x, False) for x in step.args))
    if isinstance(step.op, Matmul) and list(map(len, shapes)) == [2, 2]:
        return ProductTerm(
            step.op, _factor(made, step.args[0], True), _factor(made, step.args[1], False)
        )
    return None


def _factor(made: dict[Var, Instruction], x: Var, is_transposed: bool) -> Factor:
    """It is stacked as it lies in memory."""
    step = made.get(x)
    if step and type(step.op) is Permute and step.op.axes == (1, 0) and type(step.args[0]) is Var:
        return _factor(made, step.args[0], not is_transposed)
    return Factor(x, is_transposed)
