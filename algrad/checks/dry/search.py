"""Running the model again until its findings are its own, and not those of the integers and
branches that the dry run chose for it.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from algrad.checks.dry.attempt import Attempt
from algrad.checks.dry.diagnostics import Diagnostic, Line, Point, spelled
from algrad.checks.dry.drop_in import DropIn
from algrad.checks.dry.facts import Premises
from algrad.checks.dry.job import Job
from algrad.shapes.conditions import Condition, solve
from algrad.shapes.sizes import Size

_MOST_RESTARTS, _MOST_EXCUSES, _MOST_ALTERNATIVES = 32, 8, 16
_ROUND_NUMBERS = (12, 16)
_LARGEST_PIN, _MOST_STEPS = 4096, 20_000


def investigate(job: Job) -> tuple[Attempt, list[Diagnostic]]:
    """The run that the report describes, and all that there is to say."""
    run, diagnostics = _investigate(job)
    if not (run.stop and run.stop.location and run.needs_data):
        return run, diagnostics
    drop_in = DropIn(os.path.dirname((job.location or run.stop.location).filename))
    leaves = list(map(drop_in.copy, job.leaves))
    if drop_in.changed:
        other, theirs = _investigate(replace(job, leaves=leaves))
        further = other.run.tallies.keys() >= run.run.tallies.keys()
        if other.stop is None or (further and other.stop.line != run.stop.line):
            reason = "plain NumPy needs real arrays here, so algrad.numpy was checked in its place"
            advice = "For grad, vmap or jit, write `import algrad.numpy as np`."
            return other, [*theirs, Diagnostic("note", reason, run.stop.location, advice)]
    return run, diagnostics


def _investigate(job: Job) -> tuple[Attempt, list[Diagnostic]]:
    run, excused = _without_own_failures(job, _settled(job, job.premises))
    facts = run.guards.facts
    failed = {error.line for error in run.errors}
    wishes = [wish for wish in run.premises.wishes if wish.line not in failed]
    diagnostics = [r for r in run.diagnostics if not _is_needless(r, run)] + wishes + excused
    diagnostics += [] if failed else run.guards.lucky
    general = not run.guards.counted
    if facts.free_pins and (general or any(r.pins and r.condition for r in diagnostics)):
        other = _settled(job, _elsewhere(run))
        diagnostics = list(_whatever_the_pins(diagnostics, run, other))
        general = general and _summary(run) == _summary(other)
    diagnostics = [r for diagnostic in diagnostics if (r := _confirmed(job, run, diagnostic))]
    diagnostics += [*_squeezes(job, run), *_limits(run)]
    if facts.pins and not general and not run.errors and not run.stop:
        real = _with_integers(job, run.premises, facts.pins, backward=True)
        run = run if real.stop or real.errors else real
    return run, diagnostics


def _is_needless(diagnostic: Diagnostic, run: Attempt) -> bool:
    """Whether it is the note on a branch that a requirement or a pin has since explained."""
    if diagnostic.severity != "note" or diagnostic.condition is None:
        return False
    wished = any(wish.condition == diagnostic.condition for wish in run.premises.wishes)
    return wished or diagnostic.condition.names <= run.guards.facts.pins.keys()


def _settled(job: Job, premises: Premises) -> Attempt:
    """A run whose choices meet every requirement that it finds."""
    for _ in range(_MOST_RESTARTS):
        run = Attempt(job, premises)
        following = run.guards.following()
        if following is None:
            return run
        premises = following
    run.stop = Diagnostic("note", "could not find sizes that meet every requirement", job.location)
    return run


def _with_integers(job: Job, premises: Premises, point: Point, backward: bool = False) -> Attempt:
    point = {name: value for name, value in point.items() if name in premises.names}
    given = replace(premises, bound={**premises.bound, **point}, real=frozenset(point), wishes=())
    return Attempt(job, given, backward)


def _without_own_failures(job: Job, run: Attempt) -> tuple[Attempt, list[Diagnostic]]:
    """A failure that other choices avoid is a requirement, or only a limit of named sizes."""
    excused: list[Diagnostic] = []
    examined: set[Line] = set()
    for _ in range(_MOST_EXCUSES):
        failures = run.errors + ([run.stop] if run.stop and not run.needs_data else [])
        failure = next((f for f in failures if f.line not in examined), None)
        if failure is None:
            break
        examined.add(failure.line)
        others = (_settled(job, p) for p in islice(_alternatives(run, failure), _MOST_ALTERNATIVES))
        better = next((other for other in others if _gets_past(other, failure, run)), None)
        if better is not None:
            excused += _excuse(failure, run, better)
            run = better
        elif failure is run.stop and failure.pins and failure.severity == "error":
            _doubt(job, run, failure)
    return run, excused


def _alternatives(run: Attempt, failure: Diagnostic) -> Iterator[Premises]:
    premises = _on_a_budget(run.premises, run)
    for taken in reversed(failure.branches[-4:]):
        wish = replace(failure, condition=taken.negated(), pins=None)
        if not taken.negated().is_coincidence():
            wish.severity, wish.reason = "requirement", f"needs {wish.condition}: {failure.reason}"
        if failure.severity == "error" and run.guards.facts.could_allow(taken.negated(), wish.line):
            yield replace(premises, wishes=(*premises.wishes, wish))
    if failure.pins:
        yield _elsewhere(run)
    text = failure.reason + " " + (failure.location.text if failure.location else "")
    mentioned = premises.names & set(re.findall(r"\w+", failure.reason))
    if failure is run.stop and (names := premises.names - premises.real):
        # Perhaps the code only cannot work with a named size.
        singles = sorted(mentioned & names) or sorted(names)
        for chosen in (*({name} for name in singles[:4]), *[names] * (len(names) > 1)):
            yield replace(premises, real=premises.real | chosen)
    if failure is run.stop or (failure.pins and not _is_in_names(failure.condition)):
        numbers = [int(n) + extra for extra in (0, 1) for n in re.findall(r"\b\d{1,4}\b", text)]
        for value in dict.fromkeys(
            [*(n for n in numbers if 1 < n <= _LARGEST_PIN), *_ROUND_NUMBERS]
        ):
            for name in sorted((failure.pins or mentioned) - premises.bound.keys()):
                real = premises.real | ({name} & mentioned)
                yield replace(premises, preferred={**premises.preferred, name: value}, real=real)


def _on_a_budget(premises: Premises, run: Attempt) -> Premises:
    return replace(premises, most_steps=_MOST_STEPS + 20 * run.run.steps)


def _is_in_names(condition: Condition | None) -> bool:
    return condition is not None and condition.is_coincidence()


def _elsewhere(run: Attempt) -> Premises:
    """The same premises, with other pins."""
    taken = run.premises.taken | set(run.guards.facts.free_pins.values())
    wishes = tuple(wish for wish in run.premises.wishes if not wish.pins)
    return replace(run.premises, taken=taken, wishes=wishes, granted=())


def _gets_past(other: Attempt, failure: Diagnostic, run: Attempt) -> bool:
    if any(
        diagnostic.line == failure.line for diagnostic in (*other.errors, other.stop) if diagnostic
    ):
        return False
    if other.run.steps > other.premises.most_steps:
        return False
    return other.stop is None or other.run.tallies.keys() >= run.run.tallies.keys()


def _excuse(failure: Diagnostic, run: Attempt, better: Attempt) -> list[Diagnostic]:
    said = [*better.diagnostics, *better.premises.wishes]
    if failure.severity != "error" or any(r.line == failure.line and r.condition for r in said):
        return []
    works = better.guards.facts.free_pins
    reason = f"works for some sizes only, such as {spelled(works)}: {failure.reason}"
    return (
        [replace(failure, severity="requirement", reason=reason, condition=None)] if works else []
    )


def _doubt(job: Job, run: Attempt, failure: Diagnostic) -> None:
    """An exception that changes with the pins may be theirs, though no pins were found to pass."""
    other = _settled(job, _elsewhere(run)).stop
    from_rule = not re.match(r"\w+Error\b", failure.reason)
    if not (from_rule and other and other.reason == failure.reason):
        assert failure.pins is not None
        failure.severity, failure.counterexample = "note", None
        failure.reason = (
            f"could not check from here on; at {spelled(failure.pins)}: {failure.reason}"
        )


def _whatever_the_pins(
    diagnostics: Sequence[Diagnostic], run: Attempt, other: Attempt
) -> Iterator[Diagnostic]:
    """Requirements that a run with other pins finds too; of the rest, only what is certain."""
    theirs = [*other.diagnostics, *other.premises.wishes, *other.guards.lucky]
    differ = other.guards.facts.pins != run.guards.facts.pins
    for diagnostic in diagnostics:
        if diagnostic.severity != "requirement" or not diagnostic.pins or not diagnostic.condition:
            yield diagnostic
            continue
        alike = [r for r in theirs if r.line == diagnostic.line and r.condition and r.pins]
        if any(r.condition == diagnostic.condition and r.pins != diagnostic.pins for r in alike):
            yield diagnostic
        elif diagnostic not in run.guards.lucky:
            if not alike or (
                not differ and any(r.condition == diagnostic.condition for r in alike)
            ):
                yield diagnostic
                continue
            complaint = diagnostic.reason.partition(": ")[2]
            if diagnostic.condition.relation == "==" and not diagnostic.condition.names & {
                *diagnostic.pins
            }:
                reason = (
                    f"{complaint} (with {spelled(diagnostic.pins)}); it ties two names together"
                )
                yield replace(diagnostic, severity="error", reason=reason)
            else:
                reason = f"works for some sizes only; with {spelled(diagnostic.pins)}, {complaint}"
                yield replace(diagnostic, reason=reason)


def _summary(run: Attempt) -> str:
    return repr([run.output, *(tally.total_flops for tally in run.run.tallies.values())])


def _confirmed(job: Job, run: Attempt, diagnostic: Diagnostic) -> Diagnostic | None:
    """Try a counterexample with real integers, and drop it unless it fails."""
    point = diagnostic.counterexample
    if point is None:
        unfounded = diagnostic.severity == "requirement" and diagnostic.condition is not None
        return _as_limit(diagnostic) if unfounded else diagnostic
    depends_on_data = point.keys() - job.premises.names
    if (
        depends_on_data
        or diagnostic is run.stop
        or not job.premises.names
        or _fails_at(job, point, run)
    ):
        return diagnostic
    if diagnostic.condition:  # the first sizes may be a special case, as 2 is for `np.cross`
        others = [
            Condition(Size.named(name), ">", point[name]) for name in diagnostic.condition.names
        ]
        point = solve(
            [diagnostic.condition.negated(), *others, *job.premises.assumed],
            start=point,
            names=point,
        )
        if point and _fails_at(job, point, run):
            return replace(diagnostic, counterexample=point)
    return (
        None if diagnostic.severity == "requirement" else replace(diagnostic, counterexample=None)
    )


def _as_limit(diagnostic: Diagnostic) -> Diagnostic:
    """A requirement without which NumPy does not fail, but broadcasts."""
    return Diagnostic(
        "note", f"the shapes shown hold where {diagnostic.condition}", diagnostic.location
    )


def _fails_at(job: Job, point: Point, run: Attempt) -> bool:
    premises = replace(_on_a_budget(job.premises, run), recovers=False)
    real = _with_integers(replace(job, out=None), premises, point)
    return bool(real.errors or real.stop)


def _squeezes(job: Job, run: Attempt) -> Iterator[Diagnostic]:
    """An axis that `squeeze` kept would go if its size were 1. See whether that matters."""
    facts = run.guards.facts
    harmless: list[Size] = []
    for size, location in run.guards.squeezed.items():
        point = facts.example(Condition(size, "==", 1), *_apart_from_one(run, size))
        point = point or facts.example(Condition(size, "==", 1))
        if point is None:
            continue
        reason = f"needs {Condition(size, '!=', 1)}: squeeze would drop that axis too"
        diagnostic = Diagnostic(
            "requirement", reason, location, "Name the axes to drop, with axis=."
        )
        real = _with_integers(job, job.premises, point)
        if not run.errors and (real.errors or real.stop):
            diagnostic.counterexample = point if _fails_at(job, point, run) else None
            yield diagnostic
        else:
            harmless.append(size)
    for size in harmless:
        reason = f"squeeze also drops the axis of size {size} where that is 1"
        yield Diagnostic("note", reason, run.guards.squeezed[size])


def _apart_from_one(run: Attempt, size: Size) -> list[Condition]:
    others = [other for other in run.guards.squeezed if not other.names & size.names]
    return [Condition(other, "!=", 1) for other in others]


def _limits(run: Attempt) -> Iterator[Diagnostic]:
    """Notes on what was not checked in general."""
    guards, facts = run.guards, run.guards.facts
    for location in dict.fromkeys(guards.asked[name] for name in facts.free_pins):
        pins = {name: v for name, v in facts.free_pins.items() if guards.asked[name] == location}
        reason = f"the code needs a real number here, so it was checked only with {spelled(pins)}"
        advice = "Choose it with `sizes`, or keep the name: see ag.scan, algrad.numpy, ** 0.5."
        yield Diagnostic("note", reason, location, advice)
    presumed = [c for c in facts.presumed.values() if c.names - facts.values.keys()]
    presumed = [c for c in presumed if not facts.implies(c)]
    if presumed:
        reason = f"the shapes shown hold where {' and '.join(map(str, presumed))}"
        yield Diagnostic(
            "note", reason, run.job.location, "Below that, some slice runs off its array."
        )
