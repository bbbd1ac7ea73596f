"""Retries a failure with other branches, pins and sizes, to tell whether the model always fails."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from algrad.checks.dry.diagnostics import Diagnostic, Line, format_point
from algrad.checks.dry.facts import RunConfig
from algrad.checks.dry.model_run import ModelRun
from algrad.checks.dry.request import CheckRequest
from algrad.checks.dry.reruns import (
    run_until_consistent,
    with_op_limit,
    with_other_pins,
)
from algrad.shapes.conditions import Condition

_MAX_FAILURES = 8
_MAX_ALTERNATIVES = 16
_ROUND_NUMBERS = (12, 16)
_LARGEST_PIN = 4096


def retry_failures(request: CheckRequest, run: ModelRun) -> tuple[ModelRun, list[Diagnostic]]:
    """Retry each failure with other choices. One that they avoid is at most a requirement."""
    downgraded: list[Diagnostic] = []
    examined: set[Line] = set()
    for _ in range(_MAX_FAILURES):
        failures = run.errors + ([run.stop] if run.stop and not run.needs_data else [])
        failure = next((f for f in failures if f.line not in examined), None)
        if failure is None:
            break
        examined.add(failure.line)
        others = (
            run_until_consistent(request, p)
            for p in islice(_alternatives(run, failure), _MAX_ALTERNATIVES)
        )
        better, is_repeated = None, False
        for other in others:
            if _gets_past(other, failure, run):
                better = other
                break
            is_repeated |= any(
                (x.line, x.reason) == (failure.line, failure.reason) and x.pins != failure.pins
                for x in other.errors
            )
        failure.fails_always &= is_repeated or not failure.pins
        if better is not None:
            downgraded += _as_requirement(failure, better)
            run = better
        elif failure is run.stop and failure.pins and failure.severity == "error":
            _downgrade_if_pins_matter(request, run, failure)
    return run, downgraded


def _alternatives(run: ModelRun, failure: Diagnostic) -> Iterator[RunConfig]:
    """Configurations that might avoid `failure`: other branches, pins or concrete sizes."""
    config = with_op_limit(run.config, run)
    for taken in reversed(failure.branches[-4:]):
        constraint = replace(failure, condition=taken.negated(), pins=None)
        if not taken.negated().is_coincidence():
            constraint.severity, constraint.reason = (
                "requirement",
                f"needs {constraint.condition}: {failure.reason}",
            )
        if failure.severity == "error" and run.recorder.facts.could_allow(
            taken.negated(), constraint.line
        ):
            yield replace(config, constraints=(*config.constraints, constraint))
    tied = failure.condition.names if failure.condition and _ties_names(failure.condition) else None
    if failure.pins and (tied is None or tied & failure.pins.keys()):
        yield with_other_pins(run)
    text = failure.reason + " " + (failure.location.text if failure.location else "")
    mentioned = config.names & set(re.findall(r"\w+", failure.reason))
    if failure is run.stop and (names := config.names - config.concrete):
        # Perhaps the code only cannot work with a named size.
        singles = sorted(mentioned & names) or sorted(names)
        for chosen in (*({name} for name in singles[:4]), *[names] * (len(names) > 1)):
            yield replace(config, concrete=config.concrete | chosen, outgrown=run.outgrown)
    if failure is run.stop or (failure.pins and not _ties_names(failure.condition)):
        numbers = [int(n) + extra for extra in (0, 1) for n in re.findall(r"\b\d{1,4}\b", text)]
        for value in dict.fromkeys(
            [*(n for n in numbers if 1 < n <= _LARGEST_PIN), *_ROUND_NUMBERS]
        ):
            for name in sorted((failure.pins or mentioned) - config.bound.keys()):
                concrete = config.concrete | ({name} & mentioned)
                yield replace(
                    config, preferred={**config.preferred, name: value}, concrete=concrete
                )


def _ties_names(condition: Condition | None) -> bool:
    return condition is not None and condition.is_coincidence()


def _gets_past(other: ModelRun, failure: Diagnostic, run: ModelRun) -> bool:
    if any(
        diagnostic.line == failure.line for diagnostic in (*other.errors, other.stop) if diagnostic
    ):
        return False
    if other.interpreter.op_count > other.config.max_ops:
        return False
    return (
        other.stop is None
        or other.interpreter.line_stats.keys() >= run.interpreter.line_stats.keys()
    )


def _as_requirement(failure: Diagnostic, better: ModelRun) -> list[Diagnostic]:
    """The requirement that replaces an error which the run `better` has avoided."""
    said = [*better.diagnostics, *better.config.constraints]
    if failure.severity != "error" or any(r.line == failure.line and r.condition for r in said):
        return []
    works = better.recorder.facts.free_pins
    reason = f"works for some sizes only, such as {format_point(works)}: {failure.reason}"
    return (
        [replace(failure, severity="requirement", reason=reason, condition=None)] if works else []
    )


def _downgrade_if_pins_matter(request: CheckRequest, run: ModelRun, failure: Diagnostic) -> None:
    """Make the exception a note if it changes with the pins, which may be its cause."""
    other = run_until_consistent(request, with_other_pins(run)).stop
    # A complaint that quotes sizes would change with the pins if it were about them.
    is_specific = not re.match(r"\w+Error\b", failure.reason) or re.search(
        r"\s\d+\s", failure.reason
    )
    if not (is_specific and other and other.reason == failure.reason):
        assert failure.pins is not None
        failure.severity, failure.counterexample = "note", None
        failure.reason = (
            f"could not check from here on; at {format_point(failure.pins)}: {failure.reason}"
        )
