"""What a run shows about the independence of its examples."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from algrad.algebra.arraytype import type_of
from algrad.checks.dry.diagnostics import Diagnostic
from algrad.checks.dry.independence.flow import Cause, Flow, Followed
from algrad.checks.dry.independence.labels import LEAKED, LostTrack
from algrad.checks.dry.lineage import as_program
from algrad.checks.dry.model_run import ModelRun
from algrad.shapes.conditions import Condition, solve
from algrad.shapes.env import SHAPE_ENV, ShapeEnv
from algrad.shapes.sizes import Size

_ADVICE = "Check the axis. If the examples are meant to meet here, add `# algrad: ignore`."


def leaks(run: ModelRun, name: str) -> list[Diagnostic]:
    """An error at the first operation by which one example reaches another's result, and notes."""
    program, variables = as_program(run.results)
    excused = {variables[x] for x in run.interpreter.batch_statistics if x in variables}
    point = run.recorder.facts.typical(run.config.names)
    flow = Flow(name, point, run.recorder.named, excused)
    axes = {variables[x]: _axis(of.shape, name) for x, of in run.inputs if x in variables}
    token = SHAPE_ENV.set(ShapeEnv())
    try:
        results = flow.run(program, [flow.input(x.type, axes.get(x)) for x in program.inputs])
    except LostTrack as reason:
        return [
            Diagnostic("note", f"could not follow the examples: {reason}", run.request.location)
        ]
    finally:
        SHAPE_ENV.reset(token)
    found = [Diagnostic("note", text, location) for location, text in flow.notes]
    causes = sorted(_causes(results), key=lambda pair: (not pair[0], pair[1].order))
    return [*(_leak(cause, name, is_certain) for is_certain, cause in causes[:1]), *found]


def _axis(shape: Sequence[object], name: str) -> int | None:
    return next((axis for axis, n in enumerate(shape) if str(n) == name), None)


def _causes(results: Sequence[Followed]) -> Iterator[tuple[bool, Cause]]:
    """Why each result that is at fault is, after whether that is certain."""
    for y in results:
        if y.mixed_by and y.has_examples:
            yield True, y.mixed_by
        elif y.mixed_by and y.labels.max() == LEAKED:
            yield not y.mixed_by.is_mild, y.mixed_by
        elif y.moved_by and y.axes:
            yield True, y.moved_by


def _leak(cause: Cause, name: str, is_certain: bool) -> Diagnostic:
    step = cause.step
    what = f"this {step.op.name} {cause.verb} examples along {name}"
    if not is_certain:
        reason = f"{what}, and each example's share of the result then depends on the others"
        return Diagnostic("note", reason, step.location)
    operands = [repr(type_of(x)) for x in step.args]
    reason = f"one example can affect another's result: {what}"
    return Diagnostic("error", reason, step.location, _ADVICE, operands)


def with_fixed_size_as_error(diagnostic: Diagnostic, name: str) -> Diagnostic:
    """A model that works for one number of examples only has mistaken them for something else."""
    condition = diagnostic.condition
    if diagnostic.severity != "requirement" or not condition or name not in condition.names:
        return diagnostic
    point = solve([condition])
    if not point or solve([condition, Condition(Size.named(name), "!=", point[name])]):
        return diagnostic
    reason = f"{diagnostic.reason}; independent examples may be of any number"
    return replace(diagnostic, severity="error", reason=reason, is_about_examples=True)
