"""`check`: run a model on named sizes, with no data, and report what is wrong and what it costs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence

from algrad.algebra import trees
from algrad.algebra.arraytype import ArrayType, Data
from algrad.algebra.trees import Tree
from algrad.checks.annotations import annotated_library, annotated_specs
from algrad.checks.dry.costs import Costs
from algrad.checks.dry.diagnostics import Diagnostic, format_point, is_ignored
from algrad.checks.dry.libraries import advise_on_library, library_of, translate
from algrad.checks.dry.model_run import ModelRun
from algrad.checks.dry.request import CheckRequest, make_request
from algrad.checks.dry.search import search
from algrad.checks.report import Finding, ModuleRow, Report, Row
from algrad.errors import UsageError
from algrad.shapes.limits import SizeLimitError
from algrad.shapes.sizes import Dim, Size, substitute, total

_SEVERITIES = ("error", "warning", "requirement", "note")


def check(
    f: Callable[..., Tree],
    *specs: Tree,
    out: Tree = None,
    sizes: Mapping[str, int] | None = None,
    assume: Iterable[str] = (),
    grad: bool | int | Sequence[int] = False,
    independent: str | None = None,
    library: str | None = None,
) -> Report:
    """Run `f` on shapes alone, and report its mistakes, the shape of each line, and its costs.

    :param f: a function, a bound method or a callable object, such as a model. It may be called
        several times. An object is left as it was.
    :param specs: one for each argument. A spec is a string such as "float32[batch d]", a shape, an
        array, or a tree of these. Anything else goes to `f` as it is. With no specs, the
        annotations of `f` supply them.
    :param out: a spec that the result must have, or a tree of them.
    :param sizes: integers for some of the names, as in `{"batch": 32}`.
    :param assume: conditions on the names to take as given, such as "d % 4 == 0".
    :param grad: True adds the backward pass, for a model's own weights or else for the first
        argument. Positions, such as `(0, 1)`, choose other arguments.
    :param independent: the name of a size, such as "batch", along which one example must not affect
        another's result.
    :param library: "torch" or "jax" for code that is written in one of those. The default dtype is
        then float32. A `torch.nn.Module` needs none, and its weights are neither read nor changed.
    :returns: a `Report`. A mistake in `f` is one of its findings, and does not raise.

    >>> def predict(w, x):
    ...     return x @ w.T
    >>> check(predict, "k d", "n d").output
    float64[n k]
    >>> check(predict, "d k", "n d").findings[0].message
    'matmul needs equal inner sizes, but d is not k; it works only where k == d'
    """
    if not callable(f):
        raise UsageError(f"check takes a function or a model first, not {f!r}")
    options: Mapping[str, Tree] = {}
    library = library_of(f, specs) if library is None else library
    if not specs:
        library = library or annotated_library(f)
        specs, options, declared = annotated_specs(f, library)
        out = declared if out is None else out
    if library is not None:
        f, specs, options, out = translate(library, f, specs, options, out)
    request = make_request(f, specs, options, out, sizes or {}, assume, grad, independent, library)
    run, diagnostics, complete = search(request)
    advise_on_library(run)
    request = run.request  # in which some words may have become settings
    values = run.recorder.facts.values if run.config.concrete else request.config.bound
    output = trees.tree_map(lambda x: _at(x, values), run.output)
    costs = _costs(request, run)

    def bound(flops: Dim) -> Dim:
        return costs.bound(_at_most(flops))

    rows = [
        Row(*line, stats.last.text, tuple(stats.types), bound(stats.total_flops))
        for line, stats in run.interpreter.line_stats.items()
        if stats.last
    ]
    modules = [
        ModuleRow(name, s.kind, s.depth, (*s.types,), s.parameters, bound(s.total_flops))
        for name, s in run.interpreter.submodules.stats.items()
    ]
    findings = _findings(request, diagnostics)
    return Report(complete, output, findings, rows, request.name, costs, modules)


def _at(leaf: Data, values: Mapping[str, int]) -> Data:
    if not isinstance(leaf, ArrayType):
        return leaf
    return ArrayType(tuple(substitute(n, values) for n in leaf.shape), leaf.dtype)


def _at_most(size: Dim) -> Dim:
    """`size`, with each length that depends on data replaced by its upper bound."""
    while isinstance(size, Size):
        bounds = {str(atom): atom.operands[0] for atom in size.atoms() if atom.kind == "unknown"}
        if not bounds:
            break
        size = size.substitute(bounds)
    return size


def _costs(request: CheckRequest, run: ModelRun) -> Costs:
    facts, backward = run.recorder.facts, run.interpreter.backward
    sizes = facts.values if run.config.concrete else request.config.bound

    def elements(of: ArrayType) -> Data:
        try:
            return of.size
        except SizeLimitError:  # which the run avoided, if at all, by pinning names
            return _at(of, sizes).size

    weights = [request.leaves[i].type for i in request.parameters]
    return Costs(
        sizes=sizes,
        forward_flops=_at_most(total([t.total_flops for t in run.interpreter.line_stats.values()])),
        backward_flops=_at_most(backward.total_flops) if backward else None,
        parameters=total([*map(elements, weights), *(x.size for x in request.stored_parameters)]),
        parameters_in=request.parameters_in,
        input_bytes=total([elements(of) * of.dtype.itemsize for of in request.inputs]),
        timeline=run.timeline.mapped(_at_most),
        conditions=[*facts.known, *run.recorder.satisfied],
        pinned=run.config.concrete,
    )


def _findings(request: CheckRequest, diagnostics: Sequence[Diagnostic]) -> list[Finding]:
    failed = {diagnostic.line for diagnostic in diagnostics if diagnostic.severity == "error"}
    found: dict[object, Finding] = {}
    for diagnostic in diagnostics:
        if diagnostic.severity == "warning" and (
            diagnostic.line in failed or is_ignored(diagnostic.location)
        ):
            continue
        point = diagnostic.counterexample
        names = sorted(request.config.names)
        example = None if point is None else {name: point[name] for name in names}
        details = tuple(_details(diagnostic))
        message = diagnostic.reason + (diagnostic.layer and f", in {diagnostic.layer}")
        finding = Finding(diagnostic.severity, message, *diagnostic.line, example, details)
        condition = diagnostic.condition if diagnostic.severity == "requirement" else None
        found.setdefault(
            (diagnostic.line, diagnostic.severity, condition or diagnostic.reason), finding
        )
    return sorted(found.values(), key=lambda finding: _SEVERITIES.index(finding.severity))


def _details(diagnostic: Diagnostic) -> Iterable[str]:
    location = diagnostic.location
    if location and location.offset and location.text:
        yield location.text
    names = location.operands() if location else []
    if len(names) != len(diagnostic.operands):
        names = [f"operand {i + 1}" for i in range(len(diagnostic.operands))]
    width = max(map(len, names), default=0)
    yield from (f"  {name:{width}}   {text}" for name, text in zip(names[:8], diagnostic.operands))
    if diagnostic.path:
        yield f"This is on the path where {diagnostic.path}."
    if diagnostic.counterexample and diagnostic.fails_always and diagnostic.severity == "error":
        yield "It fails at every size."
    elif diagnostic.counterexample:
        yield f"It fails at {format_point(diagnostic.counterexample)}."
    yield from (line.strip() for line in diagnostic.advice.splitlines())
