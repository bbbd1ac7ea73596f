"""Tells a setting, such as "mean", from the spec of a vector, such as "n", by how it is used."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

from algrad.checks.dry.diagnostics import Diagnostic
from algrad.checks.dry.model_run import ModelRun, Outcome
from algrad.checks.dry.request import CheckRequest, Input
from algrad.shapes.sizes import names_of


def with_settings(
    request: CheckRequest, first: Outcome, search: Callable[[CheckRequest], Outcome]
) -> Outcome:
    """`first`, unless some words that it never used as arrays make a difference as strings."""
    unused = _unused_words(request, first.run)
    for words in _choices(unused):
        other = search(changed := _as_strings(request, words))
        if _is_better(other, first):
            other = with_settings(changed, other, search)
            shown = " and ".join(f'"{word}"' for word in words)
            reason = f"{shown} went to the function as text, since it makes no use of such an array"
            advice = "To pass a setting with no doubt, use functools.partial or annotate it as str."
            note = Diagnostic("note", reason, request.location, advice)
            return other._replace(diagnostics=[*other.diagnostics, note])
    return first


def _choices(words: list[str]) -> Iterator[list[str]]:
    yield from [words] * (len(words) > 1)
    yield from ([word] for word in words)


def _unused_words(request: CheckRequest, run: ModelRun) -> list[str]:
    """The specs of one word whose array met no operation, and whose size nothing else has."""
    used = set(request.config.bound) | set(run.recorder.facts.pins)
    used.update(*(condition.names for condition in run.recorder.facts.known))
    for node, leaf in run.inputs:
        if not leaf.word or node in run.interpreter.used or node in run.results:
            used |= names_of(*leaf.type.shape)
    for stats in run.interpreter.line_stats.values():
        used.update(*(names_of(*of.shape) for of in stats.types))
    places = set(request.parameters if request.grad else ())
    words = (
        x.word
        for i, x in enumerate(request.leaves)
        if isinstance(x, Input) and i not in places and not names_of(*x.type.shape) & used
    )
    return [word for word in dict.fromkeys(words) if word and word != request.config.independent]


def _as_strings(request: CheckRequest, words: list[str]) -> CheckRequest:
    leaves = [x.word if isinstance(x, Input) and x.word in words else x for x in request.leaves]
    names = names_of(*(n for x in leaves if isinstance(x, Input) for n in x.type.shape))
    return replace(
        request,
        leaves=leaves,
        parameters=[i for i in request.parameters if isinstance(leaves[i], Input)],
        config=replace(request.config, names=names),
    )


def _is_better(other: Outcome, first: Outcome) -> bool:
    stop = other.run.stop
    if stop and stop.severity != "error" and (not other.run.needs_data or "str" in stop.reason):
        return False
    return _course(other.run) != _course(first.run)


def _course(run: ModelRun) -> object:
    lines = [(line, list(stats.types)) for line, stats in run.interpreter.line_stats.items()]
    return repr([lines, run.output, run.stop and run.stop.line, run.interpreter.op_count])
