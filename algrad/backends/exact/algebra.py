"""The exact interpreters. A scalar is a fraction, and an array is an object ndarray of them."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction
from typing import TypeAlias

import numpy as np

from algrad.algebra.arraytype import FLOAT, ArrayType, Data, DType, type_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args, Call, Operation, infer_types
from algrad.algebra.operations import (
    accumulations,
    comparison,
    digits,
    indexing,
    layout,
    ordering,
    reductions,
)
from algrad.algebra.operations.conversion import Astype
from algrad.algebra.operations.convolution import ChainConvolve, Convolve
from algrad.algebra.operations.linalg.determinants import Cofactors, Det
from algrad.algebra.operations.linalg.solving import Inv, Pinv, Solve
from algrad.algebra.operations.products import Matmul
from algrad.backends.eval import NUMPY
from algrad.backends.exact.numbers import COMPARISONS, FUNCTIONS, InexactError, Number, number
from algrad.backends.expansions import NEEDS_NUMPY, cofactor_derivative, convolution
from algrad.backends.lifted import LiftingAlgebra, is_evaluating


class Rational(LiftingAlgebra):
    """Every number is a `Fraction`. NumPy's integers and booleans stay, as indices and masks."""

    def constant(self, x: Data) -> Data:
        if is_value(x):
            return x
        x = self.asarray(x)
        return x if self.type_of(x).dtype.kind in "biu" else self._typed(_numbers(x), FLOAT)

    def variable(self, x: Data) -> Data:
        return x if is_value(x) else self._typed(_numbers(self.asarray(x)), FLOAT)

    def apply_own_rule(self, op: Operation, args: Args) -> Data:
        if isinstance(op, Call):  # its functions are given bare fractions
            return op.expand(self, *args)
        if type(op) in _ON_INTEGERS:
            return NUMPY.apply(op, *args)
        if type(op) not in _RULES:
            return NotImplemented
        of = infer_types(op, [self.type_of(x) for x in args])
        y = _RULES[type(op)](self, op, *args)
        return y if type(y) is tuple else self._typed(y, of.dtype)

    def apply_expansion(self, op: Operation, args: Args) -> Data:
        if type(op).expand is Operation.expand:  # so that an inexact constant is not blamed
            return NotImplemented
        y = super().apply_expansion(op, [self.constant(x) for x in args])
        return y if y is NotImplemented else _checked(op, y)

    def apply_evaluation(self, op: Operation, args: Args) -> Data:
        if isinstance(op, NEEDS_NUMPY) or is_evaluating(self, op):
            return NotImplemented
        return _checked(op, super().apply_evaluation(op, [self.constant(x) for x in args]))

    def refusal_of(self, op: Operation) -> Exception:
        return InexactError(f"the algebra Exact has no exact result for {op.name}", _ADVICE)

    def _typed(self, y: Data, dtype: DType) -> Data:
        """`y` in a NumPy dtype if it is boolean or integer and fits, and otherwise as objects."""
        y = np.asarray(y, object)
        if dtype.kind in "biu":
            with suppress(OverflowError):
                return y.astype(dtype)[()]
        return self._as_reals(y)[()]

    def _as_reals(self, y: Data) -> Data:
        """The elements of `y` in the form that this algebra gives to a floating result."""
        return y if {Fraction}.issuperset(map(type, y.flat)) else _each(Fraction, y)

    def __repr__(self) -> str:
        return "Exact()"


class Exact(Rational):
    """Computes with `int` and `Fraction`, and raises where a result would be neither.

    A transform that is given a `Fraction`, or an object array of them, does so by itself.

    >>> import algrad as ag
    >>> g = ag.Graph(ag.Exact())
    >>> a = g.variable(3)
    >>> g.gradients(a + a * a, a), g.gradients(1 / a, a)
    (7, Fraction(-1, 9))
    """

    def type_of(self, x: Data) -> ArrayType:
        """The `ArrayType` of a value.

        :param x: the value. Python's integers count as float64, so that they can have a derivative.
        """
        return ArrayType((), FLOAT) if type(x) is int else type_of(x)

    def _as_reals(self, y: Data) -> Data:
        return y


_EXACT = frozenset({int, Fraction})
_ADVICE = "Use floats, or SymPy's numbers for a result such as sqrt(2)."


def _each(function: Callable[[Data], Data], x: Data) -> Data:
    x = np.asarray(x)
    return np.fromiter(map(function, x.flat), object, x.size).reshape(x.shape)


def _numbers(x: Data) -> Data:
    """Any scalar or array as an ndarray of Python's integers and fractions."""
    if getattr(x, "dtype", None) == np.dtype(object) and _EXACT.issuperset(map(type, x.flat)):
        return x
    return _each(number, x)


def _checked(op: Operation, y: Data) -> Data:
    """What the `expand` or `evaluate` of `op` gave, which must hold only exact numbers."""
    parts = y if isinstance(y, tuple) else (y,)
    kinds = {type(e) for part in parts for e in np.asarray(part).flat}
    if not all(issubclass(kind, numbers.Rational | np.bool_) for kind in kinds):
        raise InexactError(
            f"the algebra Exact has no exact result for {op.name}, which computes with floats",
            f"Give {type(op).__name__} an expand that uses only the methods of its algebra.",
        )
    return y


def _mapped(op: Operation, function: Callable[..., Number], arrays: Args) -> Data:
    """`function` on each element, with an error that shows the element for which it fails."""

    def explained(*xs: Number) -> Number:
        try:
            return function(*xs)
        except ArithmeticError as error:
            why = "it divides by zero" if isinstance(error, ZeroDivisionError) else error
            call = f"{op.name.removeprefix('chain_')}({', '.join(map(_shown, xs))})"
            reason = f"the algebra Exact has no exact result for {call}: {why}"
            raise InexactError(reason, _ADVICE) from None

    return np.frompyfunc(explained, len(arrays), 1)(*arrays)


def _shown(x: Number) -> str:
    return str(x) if max(abs(x.numerator), x.denominator) < 10**30 else "a long number"


def _elementwise(g: Rational, op: Operation, *args: Data) -> Data:
    xs = [_numbers(x) for x in args]
    y = _mapped(op, FUNCTIONS[type(op)], xs)
    # A rule may convert an argument to the result's type, which must not truncate it.
    return Fraction(y) if type(y) is int and any(type(x[()]) is Fraction for x in xs) else y


def _comparison(g: Rational, op: Operation, *args: Data) -> Data:
    xs = [_each(lambda e: e if e in (math.inf, -math.inf) else number(e), x) for x in args]
    return _mapped(op, COMPARISONS[type(op)], xs)


def _astype(g: Rational, op: Astype, x: Data) -> Data:
    if op.dtype.kind == "c":
        raise g.refusal_of(op)
    return _each(math.trunc, _numbers(x)) if op.dtype.kind in "iu" else _numbers(x)


def _write(g: Rational, op: Operation, x: Data, v: Data, *indices: Data) -> Data:
    # NumPy would store an object array without axes as one element, so unwrap it.
    return NUMPY.apply(op, _numbers(x), _numbers(v)[()], *indices)


def _sort_like(g: Rational, op: Operation, *args: Data) -> Data:
    # It takes means, and a quotient of two of Python's integers would be a float.
    return NUMPY.apply(op, *(_each(Fraction, _numbers(x)) for x in args))


def _on_matrices(g: Rational, op: Operation, *args: Data) -> Data:
    if isinstance(op, Cofactors) and len(args) > 1:
        return cofactor_derivative(g, *args)
    from algrad.backends.exact.matrices import on_each_matrix  # which loads SymPy

    return on_each_matrix(op, [_numbers(x) for x in args], op.infer(*map(g.type_of, args)).shape)


# A rule takes the algebra, the operation and its arguments.
Rule: TypeAlias = Callable[..., Data]

# NumPy does these on its own integers.
_ON_INTEGERS = {
    *(comparison.BitwiseAnd, comparison.BitwiseOr, comparison.BitwiseXor, comparison.BitwiseInvert),
    *(digits.BitwiseCount, digits.LeftShift, digits.RightShift, digits.Gcd, digits.Lcm),
    *(layout.Arange, indexing.LastWrite),
}
# NumPy does these on object arrays, since it only moves the elements or uses their own operators.
_ON_OBJECTS = (
    *(layout.Reshape, layout.Permute, layout.Broadcast, layout.Concat, indexing.Slice),
    *(reductions.Sum, reductions.Max, reductions.Min, reductions.Argmax, reductions.Argmin),
    *(accumulations.Prod, accumulations.Cumsum, accumulations.Cumprod),
    *(accumulations.Cummax, accumulations.Cummin, indexing.Nonzero, Matmul),
    *(ordering.Sort, ordering.Argsort, ordering.Searchsorted),
)
_RULES: dict[type[Operation], Rule] = {
    Astype: _astype,
    **dict.fromkeys(FUNCTIONS, _elementwise),
    **dict.fromkeys(COMPARISONS, _comparison),
    **dict.fromkeys(_ON_OBJECTS, lambda g, op, *args: NUMPY.apply(op, *map(_numbers, args))),
    **dict.fromkeys(
        (reductions.Any, reductions.All), lambda g, op, x: NUMPY.apply(op, _numbers(x) != 0)
    ),
    **dict.fromkeys((indexing.Update, indexing.Scatter), _write),
    **dict.fromkeys((Convolve, ChainConvolve), convolution),
    **dict.fromkeys((Det, Inv, Solve, Pinv, Cofactors), _on_matrices),
    indexing.Gather: lambda g, op, x, *indices: NUMPY.apply(op, _numbers(x), *indices),
    ordering.SortLike: _sort_like,
}
