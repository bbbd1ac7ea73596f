"""Reverse and forward mode over a tape, one operation at a time, with what each step did."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeAlias

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import Data
from algrad.algebra.trees import Tree
from algrad.backends.eval import NUMPY
from algrad.backends.graph.backward import checked_seed
from algrad.display.notation import Math, Precedence, applied, literal, row, sign, symbol
from algrad.display.rules import Rule, is_tracked, rule_as_math, run_jvp, run_vjp
from algrad.display.tape import Fold, RecordedRun, TapeNode
from algrad.errors import ArgumentError

GRADIENT, TANGENT = "∇", "δ"

Folds: TypeAlias = Mapping[TapeNode, Fold]  # for each node that has no box of its own


@dataclass
class Equation:
    """`left`, then a chain of expressions that ends in a number."""

    left: Math
    relation: str
    sides: list[Math]
    total: Equation | None = None  # the running total, where it is more than this contribution

    def __post_init__(self) -> None:
        # Of two sides that read the same, such as a number and its value, one is enough.
        self.sides = list({side.text: side for side in self.sides}.values())

    @property
    def text(self) -> str:
        chain = " = ".join(side.text for side in self.sides)
        total = f", so {self.total.text}" if self.total else ""
        return f"{self.left.text} {self.relation} {chain}{total}"


@dataclass
class ExplainedStep:
    """What the stepper shows for one operation or fold, or for the start or the end."""

    nodes: list[TapeNode]  # the nodes to highlight
    heading: Equation | str
    equations: list[Equation]
    # The derivatives that the step changes, as they are afterwards.
    changes: dict[TapeNode, Data] = field(default_factory=dict)
    computes: bool = True  # false at the start and at the end


def reverse_steps(tape: RecordedRun, seed: Data, folds: Folds) -> list[ExplainedStep]:
    """From the result to the inputs: each operation hands its gradient on to its operands."""
    result, example = tape.only_result(), tape.variables[0].name
    totals = {result: checked_seed(NUMPY, result.type, seed)}
    opening = (
        f"Start at the result, and go backwards. ∇{example} means the derivative of "
        f"{result.name} with respect to {example}."
    )
    steps = [_statement(opening, GRADIENT, totals)]
    for fold, operations in _by_fold(_operations(tape)[::-1], folds):
        if fold:
            steps += _fold_backwards(fold, operations, totals)
        else:
            steps += (step for results in operations for step in _backwards(results, totals))
    gradients = {x: totals.get(x, _zeros(x)) for x in tape.variables}
    return [
        *steps,
        _statement("One pass has given the gradient for every input.", GRADIENT, gradients),
    ]


def _backwards(results: list[TapeNode], totals: dict[TapeNode, Data]) -> Iterator[ExplainedStep]:
    """The step through one operation, unless no gradient reaches it."""
    if reached := [y for y in results if y in totals]:
        step = ExplainedStep(reached, _definition(reached[0]), [])
        terms = _run(run_vjp, reached, GRADIENT, totals, reached)
        for parent, (term, sides) in zip(filter(is_tracked, reached[0].operands), terms):
            step.equations.append(_contribute(totals, parent, term, sides))
            step.changes[parent] = totals[parent]
        yield step


def _fold_backwards(
    fold: Fold, operations: Sequence[list[TapeNode]], totals: dict[TapeNode, Data]
) -> Iterator[ExplainedStep]:
    """One step for all the operations of a fold, with what they hand to the values before it."""
    inside = {y for results in operations for y in results}
    handed: dict[TapeNode, Data] = {}
    for results in operations:
        if reached := [y for y in results if y in totals]:
            terms = _evaluate(run_vjp, reached, totals, reached)
            for parent, term in zip(filter(is_tracked, reached[0].operands), terms):
                _accumulate(totals if parent in inside else handed, parent, term)
    if handed:
        equations = [_contribute(totals, x, term, [_flow(term)]) for x, term in handed.items()]
        changes = {x: totals[x] for x in handed}
        yield ExplainedStep(operations[0], _fold_heading(fold, operations), equations, changes)


def _accumulate(totals: dict[TapeNode, Data], node: TapeNode, term: Data) -> None:
    with np.errstate(all="ignore"):
        totals[node] = totals[node] + term if node in totals else term


def _contribute(
    totals: dict[TapeNode, Data], node: TapeNode, term: Data, sides: list[Math]
) -> Equation:
    """Add `term` to the gradient of `node`, and give the equation that says so."""
    gradient, before = _marked(GRADIENT, node), totals.get(node)
    _accumulate(totals, node, term)
    total = [_flow(totals[node])]
    if place := sides[0].placed:
        # The rule for indexing adds to a part of the gradient, so the index goes on the left.
        parts = [side.placed[1] for side in sides if side.placed]
        return Equation(row(gradient, place[0]), "+=", parts, Equation(gradient, "=", total))
    if before is None:
        return Equation(gradient, "+=", sides)
    addition = row(literal(before), sign(" + "), literal(term).within(Precedence.PRODUCT))
    return Equation(
        gradient, "+=", sides, Equation(gradient, "=", [addition.styled("flow"), *total])
    )


def forward_steps(tape: RecordedRun, seed: Tree, folds: Folds) -> list[ExplainedStep]:
    """From the inputs to the result: each operation gets its tangent from its operands'."""
    tangents, example = _direction(tape.variables, seed), tape.variables[0].name
    opening = (
        f"Start at the inputs, and set them moving. δ{example} means the rate at which "
        f"{example} changes."
    )
    steps = [_statement(opening, TANGENT, tangents)]
    for fold, operations in _by_fold(_operations(tape), folds):
        if fold:
            steps.append(_fold_forwards(fold, operations, tangents, tape))
        else:
            steps += (_forwards(results, tangents) for results in operations)
    found = {y: tangents.get(y, _zeros(y)) for y in tape.results}
    return [
        *steps,
        _statement("One pass has given the derivative in one direction.", TANGENT, found),
    ]


def _forwards(results: list[TapeNode], tangents: dict[TapeNode, Data]) -> ExplainedStep:
    step = ExplainedStep(results, _definition(results[0]), [])
    sources = [*filter(is_tracked, results[0].operands)]
    for y, (tangent, sides) in zip(results, _run(run_jvp, results, TANGENT, tangents, sources)):
        step.changes[y] = tangents[y] = tangent
        step.equations.append(Equation(_marked(TANGENT, y), "=", sides))
    return step


def _fold_forwards(
    fold: Fold,
    operations: Sequence[list[TapeNode]],
    tangents: dict[TapeNode, Data],
    tape: RecordedRun,
) -> ExplainedStep:
    """One step for all the operations of a fold, with the tangents that are used after it."""
    inside = dict.fromkeys(y for results in operations for y in results)
    for results in operations:
        sources = [*filter(is_tracked, results[0].operands)]
        tangents.update(zip(results, _evaluate(run_jvp, results, tangents, sources)))
    used = {*tape.results, *(x for y in tape.nodes if y not in inside for x in y.parents)}
    changes = {y: tangents[y] for y in inside if y in used}
    heading = _fold_heading(fold, operations)
    return ExplainedStep(operations[0], heading, _equations(TANGENT, changes), changes)


def _operations(tape: RecordedRun) -> list[list[TapeNode]]:
    """For each operation that a derivative passes through, its results. Most have just one."""
    tracked = [node for node in tape.nodes if node.op is not None and node.link is not None]
    return [list(results) for _, results in groupby(tracked, lambda node: id(node.operands))]


def _by_fold(
    operations: Sequence[list[TapeNode]], folds: Folds
) -> list[tuple[Fold | None, list[list[TapeNode]]]]:
    runs = groupby(operations, lambda results: folds.get(results[0]))
    return [(fold, list(run)) for fold, run in runs]


def _fold_heading(fold: Fold, operations: Sequence[list[TapeNode]]) -> str:
    count = f"{len(operations):,} operation{'s' * (len(operations) > 1)}"
    return f"{fold.title}: {count} in one step, each by its own rule."


def _evaluate(
    rule: Rule,
    results: Sequence[TapeNode],
    derivatives: dict[TapeNode, Data],
    sources: Sequence[TapeNode],
) -> Sequence[Data]:
    args = [x.data if isinstance(x, TapeNode) else x for x in results[0].operands]
    return rule(NUMPY, results, args, [derivatives[x] for x in sources])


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
    outgoing = _evaluate(rule, results, derivatives, sources)
    names = [(_marked(mark, x), x.type) for x in sources]
    numbers = [(_flow(derivatives[x]), x.type) for x in sources]
    by_name = rule_as_math(rule, results, lambda x: symbol(x.name), names)
    by_number = by_name and rule_as_math(rule, results, lambda x: literal(x.data), numbers)
    if by_name is None:
        title = f"{'vjp' if rule is run_vjp else 'jvp'} of {node.op.name}"
        by_name = [applied(title, [name for name, _ in names])] * len(outgoing)
    formulas = [by_name, by_number] if by_number else [by_name]
    return [(x, [*sides, _flow(x)]) for x, *sides in zip(outgoing, *formulas)]


def _definition(node: TapeNode) -> Equation:
    numbers = [literal(x.data if isinstance(x, TapeNode) else x) for x in node.operands]
    sides = [node.expression(node.named_operands()), node.expression(numbers), literal(node.data)]
    if any(x.type.shape for x in node.parents):
        del sides[1]  # the arrays are about to be shown in the rule
    return Equation(symbol(node.name), "=", sides)


def _statement(heading: str, mark: str, derivatives: dict[TapeNode, Data]) -> ExplainedStep:
    equations = _equations(mark, derivatives)
    return ExplainedStep(list(derivatives), heading, equations, dict(derivatives), computes=False)


def _equations(mark: str, derivatives: dict[TapeNode, Data]) -> list[Equation]:
    return [Equation(_marked(mark, node), "=", [_flow(x)]) for node, x in derivatives.items()]


def _flow(derivative: Data) -> Math:
    return literal(derivative).styled("flow")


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
