"""One run of the model under one set of premises, to its end or to whatever stops it."""

from __future__ import annotations

import linecache
import re
import traceback
from collections.abc import Iterator
from copy import deepcopy
from types import TracebackType

import numpy as np
import optree

from algrad.algebra import trees
from algrad.algebra.arraytype import ArrayType, Data, type_of
from algrad.algebra.operation import Args
from algrad.algebra.protocols import Algebra
from algrad.algebra.trees import Tree
from algrad.algebra.views import CONTIGUOUS
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import Running
from algrad.checks.dry.backward import differentiate
from algrad.checks.dry.declared import Comparison
from algrad.checks.dry.diagnostics import Diagnostic
from algrad.checks.dry.examples import step_under
from algrad.checks.dry.facts import Premises
from algrad.checks.dry.guards import GuardRecorder, Restart
from algrad.checks.dry.interpreter import DryRun
from algrad.checks.dry.job import ALGEBRA, Input, Job, is_spec
from algrad.checks.dry.lineage import Step, first_step
from algrad.errors import (
    AlgradError,
    ArgumentError,
    Location,
    NeedsDataError,
    ShapeError,
    UnsupportedError,
    is_users,
    user_location,
)
from algrad.shapes.env import SHAPE_ENV
from algrad.shapes.sizes import substitute
from algrad.tensors import tensor

# How NumPy, Python and a model's own assertions speak of shapes.
_ABOUT_SHAPES = re.compile(r"shape|dim|broadcast|axis|axes|size|unpack|length|\blen\(")
_ABOUT_DTYPES = re.compile(r"numpy boolean|not supported for the input types|written into an array")


class Attempt:
    def __init__(self, job: Job, premises: Premises, backward: bool = True) -> None:
        self.job, self.premises = job, premises
        self.output: Tree = None
        self.stop: Diagnostic | None = None  # what ended the run early
        self.needs_data = False
        self.guards = GuardRecorder(premises)
        self.run = DryRun(self.guards)
        token = SHAPE_ENV.set(self.guards)
        try:
            with Running(self.run):
                self._conclude(self._call(job.grad and backward))
        except Restart:
            pass
        except (Exception, SystemExit) as error:
            self.stop = self._diagnosis(error)
        finally:
            SHAPE_ENV.reset(token)
        self.run.finish()
        self.timeline = self.run.ledger.timeline()

    @property
    def diagnostics(self) -> list[Diagnostic]:
        found = [*self.guards.diagnostics, *self.guards.lints.warnings]
        if self.stop and not any(error.line == self.stop.line for error in self.guards.errors):
            found.append(self.stop)
        return found

    @property
    def errors(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "error"]

    def _call(self, backward: bool) -> Args:
        job, tracked = self.job, self.job.parameters if backward else []
        places = set(tracked)
        leaves = [self._argument(leaf, i in places) for i, leaf in enumerate(job.leaves)]

        def function(g: Algebra, *values: Data) -> Args:
            given = dict(zip(tracked, values))
            merged = [g if x is ALGEBRA else given.get(i, x) for i, x in enumerate(leaves)]
            f, args, options = trees.unflatten(job.structure, merged)
            results, self._structure = trees.flatten(f(*args, **options))
            return results

        if backward:
            return differentiate(self.run, function, [leaves[i] for i in tracked])
        return function(self.run)

    def _argument(self, leaf: Data, tracked: bool) -> Data:
        if not isinstance(leaf, Input):
            return deepcopy(leaf) if isinstance(leaf, np.random.Generator) else leaf
        real = {name: self.guards.facts.values[name] for name in self.premises.real}
        shape = tuple(substitute(n, real) for n in leaf.type.shape)
        value = self.run.wrap(ArrayType(shape, leaf.type.dtype, leaf.type.weak))
        value.origin = CONTIGUOUS if shape else None
        if leaf.requires_grad is None or tracked:
            return value
        return tensor(value, leaf.requires_grad)

    def _conclude(self, results: Args) -> None:
        steps = [_step_of(y) if trees.is_numeric(y) else y for y in results]
        types = [x.type if isinstance(x, Step) else x for x in steps]
        self.output = trees.unflatten(self._structure, types)
        self.guards.lints.conclude(x for x in steps if isinstance(x, Step))
        if self.job.out is not None:
            self.guards.diagnostics += self._against_declared(
                trees.unflatten(self._structure, steps)
            )

    def _against_declared(self, steps: Tree) -> Iterator[Diagnostic]:
        declared, structure = optree.tree_flatten(self.job.out, is_spec, namespace=trees.NAMESPACE)
        try:
            found: list[Data] = structure.flatten_up_to(steps)
        except ValueError:
            found = [None]
        if not all(isinstance(step, Step) for step in found):
            wanted = trees.unflatten(structure, map(str, declared))
            reason = f"the result is {self.output}, but it is declared {wanted}"
            yield Diagnostic("error", reason, self.job.location)
            return
        comparison = Comparison(self.guards, self.job.location)
        for step, spec in zip(found, declared):
            if not self.run.is_spoiled(step):
                diagnostics = comparison.diagnostics(step, spec)
                if not diagnostics:
                    self.guards.lints.declare(step, exactly=len(spec.dtypes) == 1)
                yield from diagnostics
        for name, size in comparison.new.items():
            if not name.startswith("_"):
                reason = f"no input has the size {name} of the declared result; it is {size}"
                yield Diagnostic("note", reason, self.job.location)

    def _diagnosis(self, error: BaseException) -> Diagnostic:
        """The user's mistake where that is certain; otherwise a note that the run stops here."""
        cause = next((e for e in _causes(error) if isinstance(e, AlgradError)), error)
        if isinstance(cause, AlgradError):
            location, reason, advice = cause.location, cause.reason, cause.advice
            self.needs_data = isinstance(cause, NeedsDataError | UnsupportedError)
            is_mistake = isinstance(cause, ShapeError | ArgumentError)
        else:
            location, advice = _last_user_line(error.__traceback__), ""
            reason = traceback.format_exception_only(error)[0].strip().partition("\n")[0]
            guard = linecache.getline(location.filename, location.lineno - 1)
            text = str(error) + (location.text if isinstance(error, AssertionError) else "")
            text += guard if location.text.startswith("raise ") else ""
            is_mistake = isinstance(error, ValueError | IndexError | AssertionError) and bool(
                _ABOUT_SHAPES.search(text) or self.guards.compared
            )
        if is_mistake or (isinstance(cause, TypeError) and _ABOUT_DTYPES.search(reason)):
            diagnostic = self.guards.diagnostic("error", reason, location)
            diagnostic.counterexample = self.guards.facts.example()
        else:
            diagnostic = self.guards.diagnostic(
                "note", f"could not check from here on: {reason}", location
            )
        diagnostic.advice, diagnostic.operands = advice, getattr(cause, "operands", ())
        return diagnostic


def _step_of(result: Data) -> Step:
    result = unboxed(result)
    return step_under(result) or first_step(type_of(result))


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _last_user_line(entry: TracebackType | None) -> Location:
    location = user_location()
    while entry is not None:
        if is_users(entry.tb_frame):
            location = Location(entry.tb_frame.f_code, entry.tb_lineno, entry.tb_lasti)
        entry = entry.tb_next
    assert location is not None
    return location
