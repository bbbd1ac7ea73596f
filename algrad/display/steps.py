"""Reverse and forward mode over a tape, one operation at a time, with what each step did."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import Data
from algrad.algebra.trees import Tree
from algrad.backends.eval import NUMPY
from algrad.backends.graph.backward import checked_seed
from algrad.display.notation import Math, Precedence, applied, literal, row, sign, symbol
from algrad.display.rules import Rule, is_tracked, rule_as_math, run_jvp, run_vjp
from algrad.display.tape import RecordedRun, TapeNode
from algrad.errors import ArgumentError

GRADIENT, TANGENT = "∇", "δ"


@dataclass
class Equation:
    """`left`, then a chain of expressions that ends in a number."""

    left: Math
    relation: str
    sides: list[Math]
    total: Math | None = None  # the running total, if `left` already had a contribution

    def __post_init__(self) -> None:
        # Of two sides that read the same, such as a number and its value, one is enough.
        self.sides = list({side.text: side for side in self.sides}.values())

    @property
    def text(self) -> str:
        chain = " = ".join(side.text for side in self.sides)
        total = f", so {self.left.text} = {self.total.text}" if self.total else ""
        return f"{self.left.text} {self.relation} {chain}{total}"


@dataclass
class ExplainedStep:
    """What the stepper shows for one operation, or for the start or the end."""

    nodes: list[TapeNode]  # the nodes to highlight
    heading: Equation | str
    equations: list[Equation]
    changes: dict[TapeNode, Data] = field(
        default_factory=dict
    )  # derivatives, as they are afterwards


def reverse_steps(tape: RecordedRun, seed: Data) -> list[ExplainedStep]:
    """From the result to the inputs: each operation hands its gradient on to its operands."""
    result = tape.only_result()
    totals = {result: checked_seed(NUMPY, result.type, seed)}
    opening = f"Start at the result, and go backwards. ∇x is the derivative of {result.name} by x."
    steps = [_statement(opening, GRADIENT, totals)]
    for results in reversed(_operations(tape)):
        if not (reached := [y for y in results if y in totals]):
            continue
        node = reached[0]
        step = ExplainedStep(reached, _definition(node), [])
        terms = _run(run_vjp, reached, GRADIENT, totals, reached)
        for parent, (term, sides) in zip(filter(is_tracked, node.operands), terms):
            equation = Equation(_marked(GRADIENT, parent), "+=", sides)
            if parent in totals:
                with np.errstate(all="ignore"):
                    before, total = literal(totals[parent]), totals[parent] + term
                parts = before, sign(" + "), literal(term).within(Precedence.PRODUCT), sign(" = ")
                equation.total = row(*parts, literal(total)).styled("flow")
            step.changes[parent] = totals[parent] = total if parent in totals else term
            step.equations.append(equation)
        steps.append(step)
    gradients = {x: totals.get(x, _zeros(x)) for x in tape.variables}
    return [
        *steps,
        _statement("One pass has given the gradient for every input.", GRADIENT, gradients),
    ]


def forward_steps(tape: RecordedRun, seed: Tree) -> list[ExplainedStep]:
    """From the inputs to the result: each operation gets its tangent from its operands'."""
    tangents = _direction(tape.variables, seed)
    opening = "Start at the inputs, and move them a little. δx is the rate at which x then changes."
    steps = [_statement(opening, TANGENT, tangents)]
    for results in _operations(tape):
        step = ExplainedStep(results, _definition(results[0]), [])
        sources = [*filter(is_tracked, results[0].operands)]
        for y, (tangent, sides) in zip(results, _run(run_jvp, results, TANGENT, tangents, sources)):
            step.changes[y] = tangents[y] = tangent
            step.equations.append(Equation(_marked(TANGENT, y), "=", sides))
        steps.append(step)
    found = {y: tangents.get(y, _zeros(y)) for y in tape.results}
    return [
        *steps,
        _statement("One pass has given the derivative in one direction.", TANGENT, found),
    ]


def _operations(tape: RecordedRun) -> list[list[TapeNode]]:
    """For each operation that a derivative passes through, its results. Most have just one."""
    tracked = [node for node in tape.nodes if node.op is not None and node.link is not None]
    return [list(results) for _, results in groupby(tracked, lambda node: id(node.operands))]


def _run(
    rule: Rule,
    results: Sequence[TapeNode],
    mark: str,
    derivatives: dict[TapeNode, Data],
    sources: Sequence[TapeNode],
) -> list[tuple[Data, list[Math]]]:
    """Run the rule three times: for its result, its formula in names, and that in numbers."""
    node = results[0]
    assert node.op is not None
    args = [x.data if isinstance(x, TapeNode) else x for x in node.operands]
    outgoing = rule(NUMPY, results, args, [derivatives[x] for x in sources])
    names = [(_marked(mark, x), x.type) for x in sources]
    numbers = [(literal(derivatives[x]).styled("flow"), x.type) for x in sources]
    by_name = rule_as_math(rule, results, lambda x: symbol(x.name), names)
    by_number = by_name and rule_as_math(rule, results, lambda x: literal(x.data), numbers)
    if by_name is None:
        title = f"{'vjp' if rule is run_vjp else 'jvp'} of {node.op.name}"
        by_name = [applied(title, [name for name, _ in names])] * len(outgoing)
    formulas = [by_name, by_number] if by_number else [by_name]
    return [(x, [*sides, literal(x).styled("flow")]) for x, *sides in zip(outgoing, *formulas)]


def _definition(node: TapeNode) -> Equation:
    numbers = [literal(x.data if isinstance(x, TapeNode) else x) for x in node.operands]
    sides = [node.expression(node.named_operands()), node.expression(numbers), literal(node.data)]
    if any(x.type.shape for x in node.parents):
        del sides[1]  # the arrays are about to be shown in the rule
    return Equation(symbol(node.name), "=", sides)


def _statement(heading: str, mark: str, derivatives: dict[TapeNode, Data]) -> ExplainedStep:
    equations = [
        Equation(_marked(mark, node), "=", [literal(x).styled("flow")])
        for node, x in derivatives.items()
    ]
    return ExplainedStep(list(derivatives), heading, equations, dict(derivatives))


def _marked(mark: str, node: TapeNode) -> Math:
    return symbol(mark + node.name).styled("flow")


def _zeros(node: TapeNode) -> Data:
    return np.zeros(np.shape(node.data), node.type.dtype)


def _direction(variables: Sequence[TapeNode], seed: Tree) -> dict[TapeNode, Data]:
    """A tangent for each variable: by default, 1 in the very first element and 0 elsewhere."""
    if seed is None:
        tangents = {x: _zeros(x) for x in variables}
        tangents[variables[0]].flat[:1] = 1
        return tangents
    leaves = [leaf for leaf in trees.leaves_of(seed) if trees.is_numeric(leaf)]
    given, due = [np.shape(leaf) for leaf in leaves], [x.type.shape for x in variables]
    if given != due:
        raise ArgumentError(
            f"in forward mode the seed has a tangent for each of "
            f"{', '.join(x.name for x in variables)}, of shapes {due}, but it has {given}",
            "Give a tuple of numbers and ndarrays, or follow fewer arguments with argnums.",
        )
    return {x: checked_seed(NUMPY, x.type, leaf) for x, leaf in zip(variables, leaves)}
