"""What a run shows about the independence of its examples."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from algrad.algebra.arraytype import type_of
from algrad.checks.dry.branches import Site
from algrad.checks.dry.diagnostics import Diagnostic, is_ignored
from algrad.checks.dry.independence.flow import CONTROL, Cause, Flow, Followed, is_precaution
from algrad.checks.dry.independence.labels import LEAKED, LostTrack
from algrad.checks.dry.lineage import LineageNode, as_program
from algrad.checks.dry.model_run import ModelRun
from algrad.shapes.conditions import Condition, solve
from algrad.shapes.env import SHAPE_ENV, ShapeEnv
from algrad.shapes.sizes import Size

_ADVICE = "Check the axis. If the examples are meant to meet here, add `# algrad: ignore`."


def leaks(run: ModelRun, name: str) -> list[Diagnostic]:
    """An error at the first operation by which one example reaches another's result, and notes."""
    flow, results = _follow(run, name, run.results)
    notes = [Diagnostic("note", text, location) for location, text in flow.notes]
    causes = sorted(_causes(results), key=lambda pair: (not pair[0], pair[1].order))
    return [*(_leak(run, flow, cause, is_certain) for is_certain, cause in causes[:1]), *notes]


def leaks_by_branching(runs: Sequence[ModelRun], name: str) -> Iterator[Diagnostic]:
    """The Python branches at which the whole batch chooses how each example is treated."""
    visits = [Counter(x.site for x in run.recorder.branches.decisions) for run in runs]
    courses = [[x.location for x in as_program(run.results)[0].instructions] for run in runs]
    seen: set[Site] = set()
    for run in (run for run in runs if not run.errors):
        branches = run.recorder.branches
        new = {x.site: x.test for x in branches.decisions if x.test and x.site not in seen}
        new = {site: test for site, test in new.items() if site and site in branches.first}
        seen |= new.keys()
        if not new:
            continue
        flow, values = _follow(run, name, [*new.values(), *run.results])
        if not any(y.has_examples for y in values[len(new) :]):
            continue
        for site, test in zip(new, values):
            if test.mixed_by and not is_ignored(site[0]) and _matters(site, runs, courses):
                if is_precaution(test) or any(counts[site] > 1 for counts in visits):
                    yield Diagnostic("note", CONTROL, site[0])
                else:
                    yield _leak(run, flow, test.mixed_by, True)


def _matters(site: Site, runs: Sequence[ModelRun], courses: Sequence[object]) -> bool:
    """Whether two paths that part only at the site compute their results differently."""
    paths = [(run.recorder.branches.first, course) for run, course in zip(runs, courses)]
    return any(
        {s for s in a.keys() & b.keys() if a[s] != b[s]} == {site} and one != other
        for (a, one), (b, other) in combinations(paths, 2)
    )


def _follow(run: ModelRun, name: str, nodes: Sequence[LineageNode]) -> tuple[Flow, list[Followed]]:
    program, variables = as_program(nodes)
    excused = {variables[x] for x in run.interpreter.batch_statistics if x in variables}
    flow = Flow(name, run.recorder.facts.typical(run.config.names), run.recorder.named, excused)
    serials = sorted({x.serial for x in variables if x.op})
    flow.serials = dict(zip(program.instructions, serials))
    axes = {variables[x]: _axis(leaf.type.shape, name) for x, leaf in run.inputs if x in variables}
    token = SHAPE_ENV.set(ShapeEnv())
    try:
        return flow, flow.run(program, [flow.input(x.type, axes.get(x)) for x in program.inputs])
    except LostTrack as reason:
        flow.notes[run.request.location, f"could not follow the examples: {reason}"] = None
        return flow, []
    finally:
        SHAPE_ENV.reset(token)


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


def _leak(run: ModelRun, flow: Flow, cause: Cause, is_certain: bool) -> Diagnostic:
    step = cause.step
    what = f"this {step.op.name} {cause.verb} examples along {flow.name}"
    if not is_certain:
        reason = f"{what}, and each example's share of the result then depends on the others"
        return Diagnostic("note", reason, step.location)
    operands = [repr(type_of(x)) for x in step.args]
    reason = f"one example can affect another's result: {what}"
    # A run that is stopped at the operation shows which layer it is in.
    config = replace(run.config, max_ops=flow.serials[cause.outermost] - 1)
    stop = ModelRun(run.request, config).stop
    layer = stop.layer if stop else ""
    return Diagnostic("error", reason, step.location, _ADVICE, operands, layer=layer)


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
