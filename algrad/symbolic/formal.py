"""What the two algebras of SymPy expressions share: finding the meaning of an operation."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import astuple, is_dataclass
from typing import ClassVar

import numpy as np
import sympy as sp
from sympy.utilities.lambdify import implemented_function

from algrad.algebra import hooks
from algrad.algebra.arraytype import ArrayType, Data
from algrad.algebra.operation import Args, Elementwise, Operation, infer_types
from algrad.algebra.operations.linalg.determinants import DET
from algrad.algebra.operations.linalg.solving import INV
from algrad.algebra.protocols import Algebra
from algrad.backends.lifted import Lifted
from algrad.backends.plain import Running
from algrad.errors import AlgradError, UnsupportedError
from algrad.symbolic.forms import FORMS, ON_TRUTH_VALUES, Form


class Formal(Algebra):
    """Applies an operation through `_forms`, a method named after it, or simpler operations."""

    _forms: ClassVar[dict[str, Form]] = FORMS
    _title: ClassVar[str]

    def apply(self, op: Operation, *args: Data) -> Data:
        if not type(op).__module__.startswith("algrad."):
            return self._users(op, args)
        if isinstance(op, Elementwise):
            result = infer_types(op, [self.type_of(x) for x in args])
            name = ON_TRUTH_VALUES.get(op.name, op.name) if result.dtype.kind == "b" else op.name
            if form := self._forms.get(name):
                parameters = astuple(op) if is_dataclass(op) else ()
                return self._map(name, lambda *xs: form(*xs, *parameters), args, result)
        if method := getattr(self, f"_apply_{op.name}", None):
            return method(op, *args)
        if (y := self._on_values(op.expand, args)) is NotImplemented:
            raise self._lacks(op, "It has no closed form; work with numbers there.")
        return y

    def _map(self, name: str, form: Form, args: Args, result: ArrayType) -> Data:
        """The form applied to each element, with broadcasting."""
        raise NotImplementedError

    def _lacks(self, op: Operation, advice: str) -> UnsupportedError:
        return UnsupportedError(f"{self._title} has no operation {op.name}", advice)

    def _on_values(self, rule: Callable[..., Data], args: Args) -> Data:
        """A rule that takes an algebra first, run on values that have operators and dtypes."""
        layer = Lifted(self)
        with Running(layer, closes=False):
            y = rule(layer, *(layer.wrap(self.constant(x)) for x in args))
        data = layer.unwrap(y if isinstance(y, tuple) else [y])[0]
        return tuple(data) if isinstance(y, tuple) else data[0]

    def _users(self, op: Operation, args: Args) -> Data:
        """A user's operation: its `expand`, or its `evaluate` on values, or a function by name."""
        if (y := self._on_values(op.expand, args)) is not NotImplemented:
            return y
        try:
            return self._on_values(lambda _, *xs: op.evaluate(hooks.array_namespace(), *xs), args)
        except (AlgradError, TypeError) as error:
            if not isinstance(op, Elementwise):
                raise self._lacks(op, f"Give {type(op).__name__} the method expand.") from error
        result = infer_types(op, [self.type_of(x) for x in args])
        return self._map(op.name, _function_by_name(op), args, result)

    def _apply_signbit(self, op: Operation, x: Data) -> Data:
        return self.less(x, 0)

    def _apply_solve(self, op: Operation, a: Data, b: Data) -> Data:
        infer_types(op, [self.type_of(a), self.type_of(b)])
        return self.matmul(self.bind(INV, a), b)

    def _apply_slogdet(self, op: Operation, a: Data) -> Data:
        det = self.bind(DET, a)
        return self.sign(det), self.log(self.abs(det))

    def _apply_cofactors(self, op: Operation, a: Data, *directions: Data) -> Data:
        """The derivative of det(a) inv(a).T, by the product rule."""
        inverse = self.matrix_transpose(self.bind(INV, a))

        def times_inverse(rest: Args) -> Data:
            y = self.multiply(determinant(rest), inverse)
            for k, t in enumerate(rest):
                turned = self.matmul(inverse, self.matrix_transpose(t))
                y = self.subtract(
                    y, self.matmul(turned, times_inverse([*rest[:k], *rest[k + 1 :]]))
                )
            return y

        def determinant(rest: Args) -> Data:
            if not rest:
                return self.reshape(self.bind(DET, a), (*self.type_of(a).shape[:-2], 1, 1))
            return self.sum(
                self.multiply(times_inverse(rest[1:]), rest[0]), (-2, -1), keepdims=True
            )

        return times_inverse(directions)

    def _apply_cond(self, op: Data, test: Data, *args: Data) -> Data:
        if isinstance(test, bool | np.bool_):
            return self._on_values(op.expand, (test, *args))
        n = len(op.if_true.inputs)
        pairs = zip(op.if_true.run(self, *args[:n]), op.if_false.run(self, *args[n:]))
        return tuple(self.where(test, a, b) for a, b in pairs)

    def _apply_any(self, op: Data, x: Data) -> Data:
        return self.greater(self.sum(self.where(x, 1, 0), op.axes, op.keepdims), 0)

    def _apply_all(self, op: Data, x: Data) -> Data:
        return self.equal(self.sum(self.where(x, 0, 1), op.axes, op.keepdims), 0)


def _function_by_name(op: Operation) -> Callable[..., Data]:
    """An undefined SymPy function, which `evalf` and `lambdify` can compute all the same."""

    def compute(*xs: Data) -> Data:
        return op.evaluate(np, *(np.asarray(x, float) for x in xs))

    name = "_".join([op.name, *(f"{value}" for value in vars(op).values())])
    function: Callable[..., Data] = implemented_function(
        sp.Function("".join(c if c.isalnum() else "_" for c in name)), compute
    )
    return function
