"""The interpreters whose numbers are fractions: a scalar is one, an array is an ndarray of them."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from contextlib import suppress
from fractions import Fraction

import numpy as np

from algrad.algebra import hooks
from algrad.algebra.arraytype import FLOAT, ArrayType, Data, DType, type_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args, Call, Operation, infer_types
from algrad.algebra.operations.conversion import Astype
from algrad.algebra.operations.convolution import Convolve
from algrad.algebra.operations.indexing import Gather, Write
from algrad.algebra.protocols import Algebra
from algrad.backends.eval import NUMPY
from algrad.backends.exact.numbers import COMPARISONS, FUNCTIONS, InexactError, Number, number
from algrad.backends.expansions import convolution, moved_cofactors
from algrad.backends.lifted import on_values

# NumPy does these with the elements' own operators, or only moves the elements.
_ON_OBJECTS = """reshape permute broadcast concat slice nonzero sum prod max
    min argmax argmin cumsum cumprod cummax cummin sort argsort searchsorted matmul""".split()  # noqa: SIM905
_ON_INTEGERS = """arange last_write bitwise_and bitwise_or bitwise_xor bitwise_invert bitwise_count
    left_shift right_shift gcd lcm""".split()  # noqa: SIM905
_ON_MATRICES = "det", "inv", "solve", "pinv", "cofactors"


class Rational(Algebra):
    """Every number is a `Fraction`. NumPy's integers and booleans stay as positions and masks."""

    def constant(self, x: Data) -> Data:
        if is_value(x):
            return x
        x = self.asarray(x)
        return x if self.type_of(x).dtype.kind in "biu" else self._typed(self._numbers(x), FLOAT)

    def variable(self, x: Data) -> Data:
        return x if is_value(x) else self._typed(self._numbers(self.asarray(x)), FLOAT)

    def apply(self, op: Operation, *args: Data) -> Data:
        if isinstance(op, Call):
            return super().apply(op, *args)
        if not type(op).__module__.startswith("algrad."):
            return self._user_operation(op, args)
        if op.name in _ON_INTEGERS:
            return NUMPY.apply(op, *args)
        of = infer_types(op, [self.type_of(x) for x in args])
        y = self._computed(op, args, of)
        if y is NotImplemented:
            return self._expanded(op, args)
        return y if type(y) is tuple else self._typed(y, of.dtype)

    def _computed(self, op: Operation, args: Args, of: Data) -> Data:
        if op.name in COMPARISONS:
            return _mapped(op, COMPARISONS[op.name], [self._comparable(x) for x in args])
        if op.name in FUNCTIONS:
            xs = [self._numbers(x) for x in args]
            y = _mapped(op, FUNCTIONS[op.name], xs)
            # A rule may convert an argument to the result's type, which must not truncate it.
            return Fraction(y) if type(y) is int and any(type(x[()]) is Fraction for x in xs) else y
        if isinstance(op, Write):  # which would store an array without axes as one element
            return NUMPY.apply(op, self._numbers(args[0]), self._numbers(args[1])[()], *args[2:])
        if isinstance(op, Gather):
            return NUMPY.apply(op, self._numbers(args[0]), *args[1:])
        if op.name in _ON_OBJECTS:
            return NUMPY.apply(op, *map(self._numbers, args))
        if op.name in ("any", "all"):
            return NUMPY.apply(op, self._numbers(args[0]) != 0)
        if op.name == "sort_like":  # it takes means, and a quotient of integers would be a float
            return NUMPY.apply(op, *(_each(Fraction, self._numbers(x)) for x in args))
        if isinstance(op, Astype) and op.dtype.kind != "c":
            x = self._numbers(args[0])
            return _each(math.trunc, x) if op.dtype.kind in "iu" else x
        if isinstance(op, Convolve):
            return convolution(self, op, *args)
        if op.name == "cofactors" and len(args) > 1:
            return moved_cofactors(self, *args)
        if op.name in _ON_MATRICES:
            from algrad.backends.exact.matrices import on_each_matrix  # which loads SymPy

            return on_each_matrix(op.name, [self._numbers(x) for x in args], of.shape)
        return NotImplemented

    def _expanded(self, op: Operation, args: Args) -> Data:
        y = NotImplemented if isinstance(op, Astype) else op.expand(self, *args)
        if y is NotImplemented:
            raise InexactError(f"the algebra Exact has no exact result for {op.name}", _ELSEWHERE)
        return y

    def _user_operation(self, op: Operation, args: Args) -> Data:
        """By its `expand`, or else by its evaluation, if that keeps to exact operations."""

        def run(g: Algebra, *values: Data) -> Data:
            y = op.expand(g, *values)
            return op.evaluate(hooks.array_namespace(), *values) if y is NotImplemented else y

        failure = InexactError(
            f"the algebra Exact has no exact result for {op.name}, which computes with floats",
            f"Give {type(op).__name__} an expand that uses only the methods of its algebra.",
        )
        try:
            y = on_values(self, run, [self.constant(x) for x in args])
        except InexactError:
            raise
        except TypeError as error:
            raise failure from error
        parts = y if isinstance(y, tuple) else (y,)
        elements = (e for part in parts for e in np.asarray(part).flat)
        if not all(isinstance(e, numbers.Rational | np.bool_) for e in elements):
            raise failure
        return y

    def _numbers(self, x: Data) -> Data:
        """Any scalar or array as an ndarray of Python's integers and fractions."""
        if getattr(x, "dtype", None) == np.dtype(object) and _EXACT.issuperset(map(type, x.flat)):
            return x
        return _each(number, x)

    def _comparable(self, x: Data) -> Data:
        return _each(lambda e: e if e in (math.inf, -math.inf) else number(e), x)

    def _typed(self, y: Data, dtype: DType) -> Data:
        """A result in the form that its dtype stands for. No integer wraps around."""
        y = np.asarray(y, object)
        if dtype.kind in "biu":
            with suppress(OverflowError):
                return y.astype(dtype)[()]
        return self._finished(y)[()]

    def _finished(self, y: Data) -> Data:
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
        """Python's integers count as float64 too, so that they can have a derivative."""
        return ArrayType((), FLOAT) if type(x) is int else type_of(x)

    def _finished(self, y: Data) -> Data:
        return y


_EXACT = frozenset({int, Fraction})
_ELSEWHERE = "Use floats, or SymPy's numbers for a result such as sqrt(2)."


def _each(function: Callable[[Data], Data], x: Data) -> Data:
    x = np.asarray(x)
    return np.fromiter(map(function, x.flat), object, x.size).reshape(x.shape)


def _mapped(op: Operation, function: Callable[..., Number], arrays: Args) -> Data:
    def checked(*xs: Number) -> Number:
        try:
            return function(*xs)
        except ArithmeticError as error:
            why = "it divides by zero" if isinstance(error, ZeroDivisionError) else error
            call = f"{op.name.removeprefix('chain_')}({', '.join(map(_shown, xs))})"
            reason = f"the algebra Exact has no exact result for {call}: {why}"
            raise InexactError(reason, _ELSEWHERE) from None

    return np.frompyfunc(checked, len(arrays), 1)(*arrays)


def _shown(x: Number) -> str:
    return str(x) if max(abs(x.numerator), x.denominator) < 10**30 else "a long number"
