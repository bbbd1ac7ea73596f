"""Compares many runs of the model, to separate its own faults from those of one choice of sizes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace

from algrad.checks.dry.diagnostics import Diagnostic, Point, format_point
from algrad.checks.dry.independence.findings import leaks, with_fixed_size_as_error
from algrad.checks.dry.model_run import ModelRun, Outcome
from algrad.checks.dry.paths import on_all_paths
from algrad.checks.dry.request import CheckRequest
from algrad.checks.dry.reruns import (
    run_until_consistent,
    with_integers,
    with_op_limit,
    with_other_pins,
)
from algrad.checks.dry.retries import retry_failures
from algrad.checks.dry.settings import with_settings
from algrad.frontends.adapt import Adaptation
from algrad.introspection import package_of
from algrad.shapes.conditions import Condition, solve
from algrad.shapes.limits import LIMIT_ADVICE
from algrad.shapes.sizes import Size


def search(request: CheckRequest) -> Outcome:
    """The run that the report describes, and all the diagnostics."""
    return with_settings(request, _with_real_arrays_if_needed(request), _with_real_arrays_if_needed)


def _with_real_arrays_if_needed(request: CheckRequest) -> Outcome:
    """Compiled code takes no dry array, so after a stop the stored ones are tried as they are."""
    found = _on_all_paths(request)
    if found.run.stop and found.run.has_dry_stored:
        other = _on_all_paths(
            replace(request, config=replace(request.config, stored_are_dry=False))
        )
        if _goes_further(other.run, found.run):
            return other
    return found


def _on_all_paths(request: CheckRequest) -> Outcome:
    """Where a run stops for want of contents, its modules are adapted from then on."""
    adapted, notes = set[int](), list[Diagnostic]()

    def on_one_path(request: CheckRequest) -> Outcome:
        found = first = last = _search(request)
        while last.run.stop and last.run.needs_data:
            new = [names for names in last.run.stopped_in if id(names) not in adapted]
            if not new:
                break
            adapted.update(map(id, new))
            stack.enter_context(Adaptation(new, request.leaves, submodules=False))
            last = _search(request)
            found = last if _goes_further(last.run, found.run) else found
        notes.extend([_adapted_note(first.run)] if found is not first else [])
        return found

    with ExitStack() as stack:
        outcome = on_all_paths(request, on_one_path)
    return outcome._replace(diagnostics=outcome.diagnostics + notes[:1])


def _goes_further(run: ModelRun, earlier: ModelRun) -> bool:
    covers = run.interpreter.line_stats.keys() >= earlier.interpreter.line_stats.keys()
    return not run.stop or not earlier.stop or (covers and run.stop.line != earlier.stop.line)


def _adapted_note(unadapted: ModelRun) -> Diagnostic:
    reason = "this line needs real numbers, so it was checked under ag.adapt, with algrad.numpy"
    module = package_of(unadapted.stopped_in[-1].get("__name__", "__main__"))
    target = "__name__" if module == "__main__" else module
    advice = f"For grad, vmap or jit, call `ag.adapt({target})`, or change the code's imports."
    return Diagnostic("note", reason, unadapted.stop.location if unadapted.stop else None, advice)


def _search(request: CheckRequest) -> Outcome:
    run, downgraded = retry_failures(request, run_until_consistent(request, request.config))
    facts = run.recorder.facts
    failed = {error.line for error in run.errors}
    constraints = [
        _as_error_if_vacuous(constraint, run)
        for constraint in run.config.constraints
        if constraint.line not in failed
    ]
    diagnostics = (
        [r for r in run.diagnostics if not _is_redundant(r, run)] + constraints + downgraded
    )
    diagnostics += [] if failed else run.recorder.met_by_pins
    general = not run.recorder.gave_integer
    if facts.free_pins and (general or any(map(_may_come_from_pins, diagnostics))):
        other = run_until_consistent(request, with_other_pins(run))
        diagnostics = list(_independent_of_pins(diagnostics, run, other))
        general = general and _summary(run) == _summary(other)
    diagnostics = [r for diagnostic in diagnostics if (r := _confirmed(request, run, diagnostic))]
    diagnostics += [*_squeeze_diagnostics(request, run), *_coverage_notes(run)]
    if name := request.config.independent:
        diagnostics = _with_independence(request, run, diagnostics, name)
    if facts.pins and not general and not run.errors and not run.stop:
        concrete = with_integers(request, run.config, facts.pins, backward=True)
        run = run if concrete.stop or concrete.errors else concrete
    return Outcome(run, diagnostics, not run.stop)


def _with_independence(
    request: CheckRequest, run: ModelRun, diagnostics: list[Diagnostic], name: str
) -> list[Diagnostic]:
    """The diagnostics, and those on the examples. They hold for any number of examples."""
    if name in run.config.bound and not run.errors:
        bound = {other: n for other, n in run.config.bound.items() if other != name}
        general = _search(replace(request, config=replace(request.config, bound=bound))).diagnostics
        return diagnostics + [x for x in general if x.is_about_examples]
    diagnostics = [with_fixed_size_as_error(x, name) for x in diagnostics]
    if not run.stop and not any(x.severity == "error" for x in diagnostics):
        diagnostics += [replace(x, is_about_examples=True) for x in leaks(run, name)]
    return diagnostics


def _as_error_if_vacuous(constraint: Diagnostic, run: ModelRun) -> Diagnostic:
    """A line in a loop is no better for working at the one size at which the loop is empty."""
    is_equation = constraint.condition is not None and constraint.condition.relation == "=="
    is_skipped = not run.stop and constraint.line not in run.interpreter.line_stats
    if not (constraint.pins and is_equation and is_skipped):
        return constraint
    reason = f"{constraint.reason}; where that holds, this line does not run"
    return replace(constraint, severity="error", reason=reason)


def _may_come_from_pins(diagnostic: Diagnostic) -> bool:
    return diagnostic.severity == "requirement" and bool(diagnostic.pins and diagnostic.condition)


def _is_redundant(diagnostic: Diagnostic, run: ModelRun) -> bool:
    """Whether it is the note on a branch that a requirement or a pin has since explained."""
    if diagnostic.severity != "note" or diagnostic.condition is None:
        return False
    constrained = any(
        constraint.condition == diagnostic.condition for constraint in run.config.constraints
    )
    return constrained or diagnostic.condition.names <= run.recorder.facts.pins.keys()


def _independent_of_pins(
    diagnostics: Sequence[Diagnostic], run: ModelRun, other: ModelRun
) -> Iterator[Diagnostic]:
    """Keep the requirements that a run with other pins finds too, and weaken or drop the rest."""
    theirs = [*other.diagnostics, *other.config.constraints, *other.recorder.met_by_pins]
    differ = other.recorder.facts.pins != run.recorder.facts.pins
    for diagnostic in diagnostics:
        if diagnostic.severity != "requirement" or not diagnostic.pins or not diagnostic.condition:
            yield diagnostic
            continue
        alike = [r for r in theirs if r.line == diagnostic.line and r.condition and r.pins]
        if any(r.condition == diagnostic.condition and r.pins != diagnostic.pins for r in alike):
            yield diagnostic
        elif diagnostic not in run.recorder.met_by_pins:
            if not alike or (
                not differ and any(r.condition == diagnostic.condition for r in alike)
            ):
                yield diagnostic
                continue
            message = diagnostic.reason.partition(": ")[2]
            if diagnostic.condition.relation == "==" and not diagnostic.condition.names & {
                *diagnostic.pins
            }:
                reason = (
                    f"{message} (with {format_point(diagnostic.pins)}); it ties two names together"
                )
                yield replace(diagnostic, severity="error", reason=reason)
            else:
                reason = (
                    f"works for some sizes only; with {format_point(diagnostic.pins)}, {message}"
                )
                yield replace(diagnostic, reason=reason)


def _summary(run: ModelRun) -> str:
    return repr([run.output, *(stats.total_flops for stats in run.interpreter.line_stats.values())])


def _confirmed(request: CheckRequest, run: ModelRun, diagnostic: Diagnostic) -> Diagnostic | None:
    """Try a counterexample with concrete integers, and drop it unless it fails."""
    point = diagnostic.counterexample
    if point is None:
        never_fails = diagnostic.severity == "requirement" and diagnostic.condition is not None
        return _as_note(diagnostic) if never_fails else diagnostic
    depends_on_data = point.keys() - request.config.names
    if (
        depends_on_data
        or diagnostic is run.stop
        or not request.config.names
        or _fails_at(request, point, run)
    ):
        return diagnostic
    if diagnostic.condition:  # the first sizes may be a special case, as 2 is for `np.cross`
        others = [
            Condition(Size.named(name), ">", point[name]) for name in diagnostic.condition.names
        ]
        point = solve(
            [diagnostic.condition.negated(), *others, *request.config.assumed],
            start=point,
            names=point,
        )
        if point and _fails_at(request, point, run):
            return replace(diagnostic, counterexample=point)
    return (
        None if diagnostic.severity == "requirement" else replace(diagnostic, counterexample=None)
    )


def _as_note(diagnostic: Diagnostic) -> Diagnostic:
    """A note in place of a requirement without which NumPy does not fail, but broadcasts."""
    return Diagnostic(
        "note", f"the shapes shown hold where {diagnostic.condition}", diagnostic.location
    )


def _fails_at(request: CheckRequest, point: Point, run: ModelRun) -> bool:
    config = replace(with_op_limit(request.config, run), keep_going=False)
    concrete = with_integers(replace(request, out=None), config, point)
    return bool(concrete.errors or concrete.stop)


def _squeeze_diagnostics(request: CheckRequest, run: ModelRun) -> Iterator[Diagnostic]:
    """Check whether it matters that `squeeze` would drop a named axis if its size were 1."""
    facts = run.recorder.facts
    harmless: list[Size] = []
    for size, location in run.recorder.squeezed.items():
        point = facts.example(Condition(size, "==", 1), *_apart_from_one(run, size))
        point = point or facts.example(Condition(size, "==", 1))
        if point is None:
            continue
        reason = f"needs {Condition(size, '!=', 1)}: squeeze would drop that axis too"
        diagnostic = Diagnostic(
            "requirement", reason, location, "Name the axes to drop, with axis=."
        )
        concrete = with_integers(request, request.config, point)
        if not run.errors and (concrete.errors or concrete.stop):
            diagnostic.counterexample = point if _fails_at(request, point, run) else None
            yield diagnostic
        else:
            harmless.append(size)
    for size in harmless:
        reason = f"squeeze also drops the axis of size {size} where that is 1"
        yield Diagnostic("note", reason, run.recorder.squeezed[size])


def _apart_from_one(run: ModelRun, size: Size) -> list[Condition]:
    others = [other for other in run.recorder.squeezed if not other.names & size.names]
    return [Condition(other, "!=", 1) for other in others]


def _coverage_notes(run: ModelRun) -> Iterator[Diagnostic]:
    """Notes on what was not checked in general."""
    recorder, facts = run.recorder, run.recorder.facts
    for location in dict.fromkeys(recorder.pinned_at[name] for name in facts.free_pins):
        pins = {
            name: v for name, v in facts.free_pins.items() if recorder.pinned_at[name] == location
        }
        cause = "the code needs a real number here"
        advice = "Choose it with `sizes`, or keep the name: see ag.scan, algrad.numpy, ** 0.5."
        if run.config.outgrown and pins.keys() & run.config.concrete:
            cause, advice = "the formula for a size grows too large", LIMIT_ADVICE
        reason = f"{cause}, so it was checked only with {format_point(pins)}"
        yield Diagnostic("note", reason, location, advice)
    implicit = [c for c in facts.implicit.values() if c.names - facts.values.keys()]
    implicit = [c for c in implicit if not facts.implies(c)]
    if implicit:
        reason = f"the shapes shown hold where {' and '.join(map(str, implicit))}"
        yield Diagnostic(
            "note", reason, run.request.location, "Below that, some slice runs off its array."
        )
