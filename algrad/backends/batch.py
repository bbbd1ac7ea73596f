"""The interpreter behind `vmap`: each value stands for a batch, along a hidden first axis."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from algrad.algebra.arraytype import Data, type_of
from algrad.algebra.handlers import DATA_ERRORS
from algrad.algebra.operation import Call, Operation, infer_types, needs_running
from algrad.algebra.operations.indexing import Nonzero
from algrad.algebra.questions import is_decision, nonzero_by_counting
from algrad.algebra.uses import Use
from algrad.algebra.value import Value
from algrad.backends.interpreter import Interpreter
from algrad.errors import NeedsDataError
from algrad.shapes.env import SHAPE_ENV


class Batch(Interpreter):
    """The link of a value is True where its data has the batch axis."""

    # Set by `vmap`, to answer Python's questions about a value that stands for a batch.
    oracle: Callable[[Value, Use], Data] | None = None
    # Whether an operation raised for the contents of some example, which the others need not share.
    has_failed = False

    def apply(self, op: Operation, *args: Data) -> Data:
        data, links = self.unwrap(args)
        if not any(links):
            return self.apply_unlinked(op, args, data)
        if type(op) is Nonzero:
            return nonzero_by_counting(self, *args)
        # A mistake is reported in the shapes that the user's code sees.
        if not needs_running(op) and type(op).infer is not Operation.infer:
            infer_types(op, [type_of(x) for x in args])
        batched = [link is not None for link in links]
        try:
            y = op.batch(self._rule_algebra(data), data, batched)
        except DATA_ERRORS:
            self.has_failed = True
            raise
        if type(y) is tuple:
            self._refuse_captured(op, y)
            flags = isinstance(op, Call) and op.batched_results(batched)
            pairs = zip(y, flags or [True] * len(y))
            return tuple(self.wrap(x, True) if flag else self.unlinked(x) for x, flag in pairs)
        result = self.wrap(y, True)
        SHAPE_ENV.get().observe_example(op, args, result)
        return result

    def wrap(self, data: Data, link: Any = None) -> Value:
        if not link:
            return super().wrap(data, link)
        of = self.inner.type_of(data)
        return Value(self, data, link, of.shape[1:], of.dtype)

    def constant(self, x: Data) -> Data:
        return self.stop_gradient(x) if self.owns(x) else super().constant(x)

    def reveal(self, value: Value, use: Use) -> Data:
        if value.link and self.oracle and is_decision(value, use):
            return self.oracle(value, use)
        if value.link:
            raise NeedsDataError(
                f"{use} needs one example's contents, but under vmap {type_of(value)} stands for "
                "the whole batch",
                "Use ag.adapt, or `import algrad.numpy as np` and `import algrad.math as math`.",
            )
        return value.payload
