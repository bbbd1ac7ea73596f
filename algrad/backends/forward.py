"""Forward mode: each value carries its tangent along."""

from __future__ import annotations

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Call, Operation
from algrad.algebra.protocols import Algebra
from algrad.backends.graph.transposes import fitted_tangent, jvp_by_vjp
from algrad.backends.interpreter import Interpreter


class Forward(Interpreter):
    """The link of a value is its tangent, with the same shape and dtype."""

    def apply(self, op: Operation, *args: Data) -> Data:
        data, tangents = self.unwrap(args)
        if not op.differentiable or all(t is None for t in tangents):
            return self.apply_unlinked(op, args, data)
        g = self._rule_algebra(data)
        if isinstance(op, Call):
            y, tangent = map(tuple, op.push_forward(g, data, tangents))
            self._refuse_captured(op, (*y, *tangent))
        else:
            y = self.inner.bind(op, *data)
            with np.errstate(all="ignore"):
                tangent = op.jvp(g, tangents, data, y)
                if tangent is NotImplemented:
                    tangent = jvp_by_vjp(g, op, tangents, data, y)
        if type(y) is tuple:
            return tuple(self._dual(g, *pair) for pair in zip(y, tangent))
        return self._dual(g, y, tangent)

    def _dual(self, g: Algebra, y: Data, tangent: Data) -> Data:
        value = self.wrap(y)
        if value.dtype.kind not in "fc":
            return self.rounded(y)
        fits = type(tangent) is type(y) is np.ndarray and tangent.shape == y.shape
        value.link = tangent if fits and tangent.dtype is y.dtype else fitted_tangent(g, tangent, y)
        return value
