"""One dry run of the model under one `RunConfig`, to its end or to its first exception."""

from __future__ import annotations

import dis
import linecache
import re
import traceback
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import optree

from algrad.algebra import hooks, trees
from algrad.algebra.arraytype import ArrayType, Data, count, type_of
from algrad.algebra.operation import Args
from algrad.algebra.protocols import Algebra
from algrad.algebra.trees import Tree
from algrad.algebra.views import CONTIGUOUS
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import Running
from algrad.checks.dry.backward import differentiate
from algrad.checks.dry.copies import copied
from algrad.checks.dry.declared import Comparison
from algrad.checks.dry.diagnostics import Diagnostic, line_of
from algrad.checks.dry.examples import node_under
from algrad.checks.dry.facts import RunConfig
from algrad.checks.dry.guards import GuardRecorder, Restart
from algrad.checks.dry.interpreter import DryRun
from algrad.checks.dry.lineage import LineageNode, leaf_node
from algrad.checks.dry.request import ALGEBRA, CheckRequest, Input, is_spec
from algrad.checks.dry.stack import layer_at
from algrad.errors import (
    AlgradError,
    ArgumentError,
    NeedsDataError,
    ShapeError,
    UnsupportedError,
    is_users,
    last_user_location,
)
from algrad.shapes.env import SHAPE_ENV
from algrad.shapes.limits import SizeLimitError
from algrad.shapes.sizes import substitute
from algrad.tensors import Tensor, tensor

# Words that mark an exception from NumPy, Python or the model itself as a shape or dtype error.
_ABOUT_SHAPES = re.compile(
    r"shape|dim|broadcast|axis|axes|size|unpack|length|\blen\(|\d (features|columns|channels|rows)"
)
_COMPLAINTS = ValueError, IndexError, AssertionError, RuntimeError  # the last is PyTorch's habit
_ABOUT_DTYPES = re.compile(r"numpy boolean|not supported for the input types|written into an array")


class Outcome(NamedTuple):
    """The run that a report describes, and all that was found in that and other runs."""

    run: ModelRun
    diagnostics: list[Diagnostic]
    complete: bool


class ModelRun:
    """Runs the model when it is made, and then holds the output and the diagnostics."""

    def __init__(self, request: CheckRequest, config: RunConfig, backward: bool = True) -> None:
        self.request, self.config = request, config
        self.output: Tree = None
        self.inputs: list[tuple[LineageNode, Input]] = []
        self.results: list[LineageNode] = []
        self.stop: Diagnostic | None = None  # what ended the run early
        self.needs_data = self.outgrown = self.has_dry_stored = False
        self.fails_assertion = False  # whether the code itself has raised, after a branch on data
        self.is_dead_end = False  # whether the stop shows only that the data must not come this way
        self.stopped_in: list[dict[str, Data]] = []  # the globals of the user's frames at the stop
        self.recorder = GuardRecorder(config)
        self.interpreter = DryRun(self.recorder)
        token = SHAPE_ENV.set(self.recorder)
        try:
            with Running(self.interpreter):
                self._check_results(self._call(request.grad and backward))
        except Restart:
            pass
        except (Exception, SystemExit) as error:
            self.stop = self._diagnose(error)
            frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
            inner = (f for e in _causes(error) for f, _ in traceback.walk_tb(e.__traceback__))
            self.stopped_in = list(
                {id(f.f_globals): f.f_globals for f in inner if is_users(f)}.values()
            )
            self.stop.layer = layer_at(frames[:0:-1])
            self.fails_assertion = self._is_refusal(error)
            self.is_dead_end = isinstance(error, UnboundLocalError) or (
                self.fails_assertion and self.stop.severity != "error"
            )
        finally:
            SHAPE_ENV.reset(token)
        self.interpreter.finish()
        self.timeline = self.interpreter.ledger.timeline()

    @property
    def diagnostics(self) -> list[Diagnostic]:
        found = [*self.recorder.diagnostics, *self.recorder.lints.warnings]
        if self.stop and not any(error.line == self.stop.line for error in self.recorder.errors):
            found.append(self.stop)
        return found

    @property
    def errors(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "error"]

    def _is_refusal(self, error: BaseException) -> bool:
        """Whether the code has raised on purpose, and perhaps because of a branch on data."""
        decisions, entry = self.recorder.branches.decisions, error.__traceback__
        is_ours = any(isinstance(cause, AlgradError) for cause in _causes(error))
        if is_ours or not decisions or self.recorder.last_comparison:
            return False
        while entry and entry.tb_next:
            entry = entry.tb_next
        assert entry and self.stop and self.stop.location
        if dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]] != "RAISE_VARARGS":
            return isinstance(error, SystemExit)
        # An `assert` on a shape inside a branch on data is a mistake on that path.
        is_own = self.stop.line in {line_of(location) for location in decisions[-1].site}
        is_about_shapes = self.stop.severity == "error" and "assert " in self.stop.location.text
        return is_users(entry.tb_frame) and (is_own or not is_about_shapes)

    def _call(self, backward: bool) -> Args:
        request, tracked = self.request, self.request.parameters if backward else []
        places, weights = set(tracked), request.stored_parameters if backward else []
        leaves = [self._argument(leaf, i in places) for i, leaf in enumerate(request.leaves)]

        def function(g: Algebra, *values: Data) -> Args:
            # A model may write to what it stores, which a transform's argument would refuse.
            stored = {id(x): y.copy() for x, y in zip(weights, values[len(tracked) :])}

            def convert(x: Data) -> Data:
                return stored[id(x)] if id(x) in stored else self._stored(x)

            with copied(request.holdings, convert) as copies:
                results = call(g, dict(zip(tracked, values)), copies.of)
                return [y if trees.is_numeric(y) else copies.original(y) for y in results]

        def call(g: Algebra, given: dict[int, Data], copy_of: Callable[[Data], Data]) -> Args:
            merged = [
                given.get(i, x) if isinstance(leaf, Input) else g if x is ALGEBRA else copy_of(x)
                for i, (leaf, x) in enumerate(zip(request.leaves, leaves))
            ]
            for i, leaf in enumerate(request.leaves):
                if isinstance(leaf, Input) and leaf.table is not None:
                    merged[i] = hooks.relabelled(leaf.table, merged[i])
            f, args, options = trees.unflatten(request.structure, merged)
            results, self._structure = trees.flatten(trees.without_labels(f(*args, **options)))
            return results

        if backward:
            dry = [self.interpreter.wrap(type_of(x)) for x in weights]
            variables = [leaves[i] for i in tracked] + dry
            return differentiate(self.interpreter, function, variables, not request.library)
        return function(self.interpreter)

    def _stored(self, x: Data) -> Data:
        if isinstance(x, Tensor):
            is_real = type(x.payload) is np.ndarray
            dry = (
                self.interpreter.stored(x.payload) if is_real else self.interpreter.wrap(type_of(x))
            )
            return tensor(dry, x.requires_grad)
        if not self.config.stored_are_dry:
            return x.copy(order="K") if x.flags.writeable else x
        value, self.has_dry_stored = self.interpreter.stored(x), True
        value.origin = CONTIGUOUS if x.flags.c_contiguous else None
        return value

    def _argument(self, leaf: Data, tracked: bool) -> Data:
        if not isinstance(leaf, Input):
            return leaf
        concrete = {name: self.recorder.facts.values[name] for name in self.config.concrete}
        shape = tuple(substitute(n, concrete) for n in leaf.type.shape)
        count(shape)  # the costs need this product, so meet its limit where pins can help
        value = self.interpreter.wrap(ArrayType(shape, leaf.type.dtype, leaf.type.weak))
        self.inputs.append((value.payload.node, leaf))
        value.origin = CONTIGUOUS if shape else None
        if leaf.requires_grad is None or tracked:
            return value
        return tensor(value, leaf.requires_grad)

    def _check_results(self, results: Args) -> None:
        nodes = [_node_of(y) if trees.is_numeric(y) else y for y in results]
        types = [x.type if isinstance(x, LineageNode) else x for x in nodes]
        self.output = trees.unflatten(self._structure, types)
        self.results = [x for x in nodes if isinstance(x, LineageNode)]
        self.recorder.lints.conclude(self.results)
        if self.request.out is not None:
            self.recorder.diagnostics += self._compare_with_declared(
                trees.unflatten(self._structure, nodes)
            )

    def _compare_with_declared(self, nodes: Tree) -> Iterator[Diagnostic]:
        """Diagnostics for each way in which the results differ from `out`."""
        declared, structure = optree.tree_flatten(
            self.request.out, is_spec, namespace=trees.NAMESPACE
        )
        try:
            found: list[Data] = structure.flatten_up_to(nodes)
        except ValueError:
            found = [None]
        if not all(isinstance(node, LineageNode) for node in found):
            wanted = trees.unflatten(structure, map(str, declared))
            reason = f"the result is {self.output}, but it is declared {wanted}"
            yield Diagnostic("error", reason, self.request.location)
            return
        comparison = Comparison(self.recorder, self.request.location)
        for node, spec in zip(found, declared):
            if not self.interpreter.is_poisoned(node):
                diagnostics = comparison.diagnostics(node, spec)
                if not diagnostics:
                    self.recorder.lints.declare(node, exactly=len(spec.dtypes) == 1)
                yield from diagnostics
        for name, size in comparison.new.items():
            if not name.startswith("_"):
                reason = f"no input has the size {name} of the declared result; it is {size}"
                yield Diagnostic("note", reason, self.request.location)

    def _diagnose(self, error: BaseException) -> Diagnostic:
        """An error if the exception is certainly a mistake, or else a note that the run stops."""
        cause = next((e for e in _causes(error) if isinstance(e, AlgradError)), error)
        if isinstance(cause, AlgradError):
            location, reason, advice = cause.location, cause.reason, cause.advice
            self.needs_data = isinstance(cause, NeedsDataError | UnsupportedError)
            self.needs_data |= "written into an ndarray" in reason  # which `adapt` allows
            self.outgrown = isinstance(cause, SizeLimitError)
            is_mistake = isinstance(cause, ShapeError | ArgumentError)
        else:
            location, advice = last_user_location(error), ""
            assert location is not None
            reason = traceback.format_exception_only(error)[0].strip().partition("\n")[0]
            previous = linecache.getline(location.filename, location.lineno - 1)
            text = str(error) + (location.text if isinstance(error, AssertionError) else "")
            text += previous if location.text.startswith("raise ") else ""
            is_mistake = type(error).__name__ == "EinopsError" or (
                isinstance(error, _COMPLAINTS)
                and bool(_ABOUT_SHAPES.search(text) or self.recorder.last_comparison)
            )
        if is_mistake or (isinstance(cause, TypeError) and _ABOUT_DTYPES.search(reason)):
            diagnostic = self.recorder.diagnostic("error", reason, location)
            diagnostic.counterexample = self.recorder.facts.example()
            is_compared = self.recorder.last_comparison is not None
            diagnostic.fails_always = self.recorder.facts.is_general and not is_compared
        else:
            diagnostic = self.recorder.diagnostic(
                "note", f"could not check from here on: {reason}", location
            )
        diagnostic.advice, diagnostic.operands = advice, getattr(cause, "operands", ())
        return diagnostic


def _node_of(result: Data) -> LineageNode:
    result = unboxed(result)
    return node_under(result) or leaf_node(type_of(result))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        # A handler that catches everything may have taken the want of data for bad input.
        is_hidden = isinstance(error.__context__, NeedsDataError | UnsupportedError)
        error = error.__cause__ or (error.__context__ if is_hidden else None)
