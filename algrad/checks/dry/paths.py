"""Checks a model once for each path through its branches on data, and joins what was found."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from algrad.checks.dry.branches import DryPath, Site
from algrad.checks.dry.diagnostics import Diagnostic
from algrad.checks.dry.independence.findings import leaks_by_branching
from algrad.checks.dry.model_run import ModelRun, Outcome
from algrad.checks.dry.request import CheckRequest
from algrad.errors import Location

MAX_PATHS = 16


def on_all_paths(request: CheckRequest, search: Callable[[CheckRequest], Outcome]) -> Outcome:
    """The outcome of the longest path, with the diagnostics of them all."""
    path, outcomes = DryPath(), list[Outcome]()
    pending: list[dict[Site, bool]] = [{}]
    for _ in range(2 * MAX_PATHS):  # some tries only find assertions
        if not pending or len(outcomes) >= MAX_PATHS:
            break
        # The sides that no path has taken come before new combinations of the others.
        pending.remove(answers := min(pending, key=lambda plan: _is_covered(plan, path)))
        path = replace(path, answers=answers)
        outcomes.append(search(replace(request, config=replace(request.config, path=path))))
        branches = outcomes[-1].run.recorder.branches
        for site, answer in branches.first.items():
            if site not in answers:
                pending.append({**answers, site: not answer})
                answers = {**answers, site: answer}
        path = replace(
            path, covered=path.covered | {(x.site, x.answer) for x in branches.decisions}
        )
        # A branch that has turned out to be an assertion parts no paths.
        taken = {_choices(x.run.recorder.branches.first, path): x for x in outcomes}
        outcomes = list(taken.values())
        pending = [x for x in pending if not any(_choices(x, path) <= done for done in taken)]
    if len(outcomes) == 1 and not pending:
        return outcomes[0]
    outcome = _joined(outcomes)
    if pending:
        missed = [plan for plan in pending if not _is_covered(plan, path)]
        covered = "some sides were never taken" if missed else "each side was taken on some"
        reason = f"the branches on data make more than {MAX_PATHS} paths; {covered}"
        advice = "With np.where or ag.cond, one run checks both sides."
        note = Diagnostic("note", reason, _location([*(missed or pending)[0]][-1]), advice)
        return Outcome(outcome.run, [*outcome.diagnostics, note], outcome.complete and not missed)
    return outcome


def _choices(plan: dict[Site, bool], path: DryPath) -> frozenset[tuple[Site, bool]]:
    return frozenset(pair for pair in plan.items() if path.assertions.get(pair[0]) is None)


def _is_covered(plan: dict[Site, bool], path: DryPath) -> bool:
    return path.covered.issuperset(_choices(plan, path))


def _location(site: Site) -> Location | None:
    return site[0] if site else None


def _joined(outcomes: list[Outcome]) -> Outcome:
    finished = [x.run for x in outcomes if not x.run.stop]
    outcomes = [x for x in outcomes if not x.run.is_dead_end] or outcomes[:1]
    main = max(outcomes, key=lambda x: (not x.run.stop, x.run.interpreter.op_count))
    lines = {line for run in finished for line in run.interpreter.line_stats}
    # A line that works on other paths may fail here only because no data can take this one.
    complete = all(
        not run.stop or (run.stop.line in lines and not run.needs_data) for run, *_ in outcomes
    )
    diagnostics = list(_with_their_paths([main, *(x for x in outcomes if x is not main)]))
    diagnostics += _notes(main.run, finished)
    if name := main.run.config.independent:
        diagnostics += leaks_by_branching(finished, name)
    return Outcome(main.run, diagnostics, complete)


def _with_their_paths(outcomes: list[Outcome]) -> Iterator[Diagnostic]:
    """Each diagnostic. One that only some paths have says what those have in common."""
    keys = [{(x.line, x.reason) for x in outcome.diagnostics} for outcome in outcomes]
    firsts = [outcome.run.recorder.branches.first for outcome in outcomes]
    for first, outcome in zip(firsts, outcomes):
        for diagnostic in outcome.diagnostics:
            alike = [b for a, b in zip(keys, firsts) if (diagnostic.line, diagnostic.reason) in a]
            shared = [
                f"`{site[0].text}` (line {site[0].lineno}) finds {answer}"
                for site, answer in first.items()
                if site and all(other.get(site) is answer for other in alike)
            ]
            if shared and len(alike) < len(outcomes):
                diagnostic = replace(diagnostic, path=" and ".join(shared[-3:]))
            yield diagnostic


def _notes(main: ModelRun, finished: list[ModelRun]) -> Iterator[Diagnostic]:
    if len({run.interpreter.op_count for run in finished}) > 1 or _outputs(finished)[1:]:
        location = _location(next(iter(main.recorder.branches.first), ()))
        reason = f"the code branches on data; {len(finished)} paths were checked to the end"
        advice = "The shapes and costs are those of the longest, with a few passes of any loop."
        if others := [text for text in _outputs(finished) if text != repr(main.output)]:
            advice += f"\nThe result may also be {' or '.join(others[:3])}."
        yield Diagnostic("note", reason, location, advice)


def _outputs(runs: list[ModelRun]) -> list[str]:
    return list(dict.fromkeys(repr(run.output) for run in runs))
