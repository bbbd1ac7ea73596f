"""The base class of the two algebras of SymPy expressions, with the rules that they share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import astuple, is_dataclass
from typing import ClassVar

import numpy as np
import sympy as sp
from sympy.utilities.lambdify import implemented_function

from algrad.algebra.arraytype import ArrayType, Data
from algrad.algebra.operation import Args, Elementwise, Operation, infer_types, is_builtin
from algrad.algebra.operations import (
    comparison,
    digits,
    reductions,
)
from algrad.algebra.operations.linalg import determinants, solving
from algrad.algebra.operations.linalg.determinants import DET
from algrad.algebra.operations.linalg.solving import INV
from algrad.backends.lifted import LiftingAlgebra
from algrad.control.cond import Cond
from algrad.control.loop_pullback import LoopPullback
from algrad.control.scan import Scan
from algrad.control.while_loop import WhileLoop
from algrad.errors import AlgradError, NeedsDataError, UnsupportedError
from algrad.shapes.sizes import Size
from algrad.symbolic.closed_forms import ON_TRUTH_VALUES, Form, Forms

Rules = dict[type[Operation], Callable[..., Data]]

# These depend on the bits of a number, which a symbol does not have.
_ON_BITS = (
    *(comparison.BitwiseAnd, comparison.BitwiseOr, comparison.BitwiseXor, comparison.BitwiseInvert),
    *(digits.BitwiseCount, digits.Gcd, digits.Lcm, digits.Nextafter, digits.Spacing),
)


class SympyAlgebra(LiftingAlgebra):
    """An algebra of SymPy expressions, whose own rules are in two tables.

    `_forms` has the expression for one element of each elementwise operation. `_rules` has the
    method for each operation on whole arrays.
    """

    _forms: ClassVar[Forms]
    _title: ClassVar[str]  # what errors call this algebra

    def apply_own_rule(self, op: Operation, args: Args) -> Data:
        kind = type(op)
        if kind in self._forms or kind in ON_TRUTH_VALUES:
            result = infer_types(op, [self.type_of(x) for x in args])
            kind = ON_TRUTH_VALUES.get(kind, kind) if result.dtype.kind == "b" else kind
            if form := self._forms.get(kind):
                parameters = astuple(op) if is_dataclass(op) else ()
                return self._map(kind, lambda *xs: form(*xs, *parameters), args, result)
        rule = self._rules.get(kind)
        return rule(self, op, *args) if rule else NotImplemented

    def apply_expansion(self, op: Operation, args: Args) -> Data:
        return super().apply_expansion(op, [self.constant(x) for x in args])

    def apply_evaluation(self, op: Operation, args: Args) -> Data:
        """An elementwise operation whose `evaluate` needs numbers becomes a function by name."""
        try:
            y = super().apply_evaluation(op, [self.constant(x) for x in args])
        except AlgradError:  # it branches on its arguments, or calls what has no formula
            y = NotImplemented
        if y is not NotImplemented or not isinstance(op, Elementwise):
            return y
        result = infer_types(op, [self.type_of(x) for x in args])
        return self._map(type(op), _function_by_name(op), args, result)

    def refusal_of(self, op: Operation) -> Exception:
        advice = "It has no closed form. Work with numbers there, or make its result an argument."
        if not is_builtin(op):
            advice = (
                f"Give {type(op).__name__} the method expand, to write it with NumPy's functions."
            )
        return UnsupportedError(f"{self._title} has no operation {op.name}", advice)

    def _map(self, kind: type[Operation], form: Form, args: Args, result: ArrayType) -> Data:
        """Apply `form` to each element, with broadcasting."""
        raise NotImplementedError

    def _refuse(self, op: Operation, *args: Data) -> Data:
        raise self.refusal_of(op)

    def _apply_signbit(self, op: Operation, x: Data) -> Data:
        return self.less(x, 0)

    def _apply_solve(self, op: Operation, a: Data, b: Data) -> Data:
        infer_types(op, [self.type_of(a), self.type_of(b)])
        return self.matmul(self.bind(INV, a), b)

    def _apply_slogdet(self, op: Operation, a: Data) -> Data:
        det = self.bind(DET, a)
        return self.sign(det), self.log(self.abs(det))

    def _apply_cofactors(self, op: Operation, a: Data, *directions: Data) -> Data:
        """Differentiate `det(a) inv(a).T` along each direction, by the product rule."""
        inverse = self.matrix_transpose(self.bind(INV, a))

        def times_inverse(rest: Args) -> Data:
            y = self.multiply(determinant(rest), inverse)
            for k, t in enumerate(rest):
                transposed = self.matmul(inverse, self.matrix_transpose(t))
                y = self.subtract(
                    y, self.matmul(transposed, times_inverse([*rest[:k], *rest[k + 1 :]]))
                )
            return y

        def determinant(rest: Args) -> Data:
            if not rest:
                return self.reshape(self.bind(DET, a), (*self.type_of(a).shape[:-2], 1, 1))
            return self.sum(
                self.multiply(times_inverse(rest[1:]), rest[0]), (-2, -1), keepdims=True
            )

        return times_inverse(directions)

    def _apply_cond(self, op: Cond, test: Data, *args: Data) -> Data:
        if isinstance(test, bool | np.bool_):
            return self.apply_expansion(op, (test, *args))
        n = len(op.if_true.inputs)
        pairs = zip(op.if_true.run(self, *args[:n]), op.if_false.run(self, *args[n:]))
        return tuple(self.where(test, a, b) for a, b in pairs)

    def _apply_while_loop(self, op: WhileLoop, *args: Data) -> Data:
        carry, for_test, for_body = op.parts(args)
        while self._goes_on(op.test.run(self, *carry, *for_test)[0]):
            carry = op.body.run(self, *carry, *for_body)
        return tuple(carry)

    def _apply_loop_pullback(self, op: LoopPullback, *args: Data) -> Data:
        self.bind(op.loop, *args[: len(op.wanted)])  # so that a refusal speaks of the user's loop
        return NotImplemented

    def _goes_on(self, test: Data) -> bool:
        try:
            return bool(test)
        except TypeError:
            raise NeedsDataError(
                f"{self._title} cannot follow a while_loop whose end depends on symbols",
                "Take one step of the loop, or a fixed number of them with `for` or ag.scan.",
            ) from None

    def _apply_scan(self, op: Scan, *args: Data) -> Data:
        if isinstance(op.length, Size):
            raise NeedsDataError(
                f"{self._title} writes out each step of a scan, but this one has {op.length} steps",
                "Give that size as a number, or take one step of the loop.",
            )
        return NotImplemented

    def _apply_any(self, op: reductions.Any, x: Data) -> Data:
        return self.greater(self.sum(self.where(x, 1, 0), op.axes, op.keepdims), 0)

    def _apply_all(self, op: reductions.All, x: Data) -> Data:
        return self.equal(self.sum(self.where(x, 0, 1), op.axes, op.keepdims), 0)

    _rules: ClassVar[Rules] = {
        **dict.fromkeys(_ON_BITS, _refuse),
        digits.Signbit: _apply_signbit,
        solving.Solve: _apply_solve,
        determinants.Slogdet: _apply_slogdet,
        determinants.Cofactors: _apply_cofactors,
        Cond: _apply_cond,
        Scan: _apply_scan,
        WhileLoop: _apply_while_loop,
        LoopPullback: _apply_loop_pullback,
        reductions.Any: _apply_any,
        reductions.All: _apply_all,
    }


def _function_by_name(op: Operation) -> Callable[..., Data]:
    """An undefined SymPy function, which `evalf` and `lambdify` can compute all the same."""

    def compute(*xs: Data) -> Data:
        return op.evaluate(np, *(np.asarray(x, float) for x in xs))

    name = "_".join([op.name, *(f"{value}" for value in vars(op).values())])
    function: Callable[..., Data] = implemented_function(
        sp.Function("".join(c if c.isalnum() else "_" for c in name)), compute
    )
    return function
