"""Runs the model again: until its sizes are consistent, on other pins, or on plain integers."""

from __future__ import annotations

from dataclasses import replace

from algrad.checks.dry.diagnostics import Diagnostic, Line, Point
from algrad.checks.dry.facts import RunConfig
from algrad.checks.dry.model_run import ModelRun
from algrad.checks.dry.request import CheckRequest

_MAX_RESTARTS = 32
_MAX_ASSERTIONS = 256
_MAX_OPS = 20_000


def run_until_consistent(request: CheckRequest, config: RunConfig) -> ModelRun:
    """Rerun until the pins and branches meet every requirement that the run finds."""
    for _ in range(_MAX_RESTARTS):
        run = _past_assertions(request, config)
        following = run.recorder.next_config()
        if following is None:
            return run
        config = following
    run.stop = Diagnostic(
        "note", "could not find sizes that meet every requirement", request.location
    )
    return run


def _past_assertions(request: CheckRequest, config: RunConfig) -> ModelRun:
    """A run in which each branch on data that leads straight to a `raise` goes the other way."""
    run, assertions = ModelRun(request, config), config.path.assertions
    while run.stop and run.fails_assertion and len(assertions) < _MAX_ASSERTIONS:
        site, answer, _ = run.recorder.branches.decisions[-1]
        if site in assertions:
            break
        assertions[site] = not answer
        other = ModelRun(request, config)
        last = [x.site for x in other.recorder.branches.decisions[-1:]]
        if not other.stop or last != [site]:
            run = other
        elif other.stop.line == _progress(run)[1]:
            assertions[site] = None
        elif other.fails_assertion and _progress(other) < _progress(run):
            assertions[site] = answer  # it had passed, and what followed was at fault
        else:
            run = other
    return run


def _progress(run: ModelRun) -> tuple[int, Line]:
    return len(run.interpreter.line_stats), run.stop.line if run.stop else ("", 0)


def with_integers(
    request: CheckRequest, config: RunConfig, point: Point, backward: bool = False
) -> ModelRun:
    """A run in which the names in `point` are plain integers."""
    point = {name: value for name, value in point.items() if name in config.names}
    given = replace(
        config, bound={**config.bound, **point}, concrete=frozenset(point), constraints=()
    )
    return ModelRun(request, given, backward)


def with_op_limit(config: RunConfig, run: ModelRun) -> RunConfig:
    return replace(config, max_ops=_MAX_OPS + 20 * run.interpreter.op_count)


def with_other_pins(run: ModelRun) -> RunConfig:
    """The same configuration, with other pins."""
    pins = sorted(run.recorder.facts.free_pins.values())
    # Giving up the least of consecutive pins moves them all, and keeps nested loops short.
    avoided = run.config.avoided | set(pins[:1] if run.config.small_pins else pins)
    constraints = tuple(constraint for constraint in run.config.constraints if not constraint.pins)
    return replace(run.config, avoided=avoided, constraints=constraints, retried_lines=())
