"""What LaTeX and plain text share: the order of terms and factors, and where parentheses go."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from enum import IntEnum
from typing import Any, ClassVar, Self

import sympy as sp
from sympy.matrices.expressions.matexpr import MatrixElement

from algrad.symbolic.numbers import Expr

_SHORTEST_DECIMAL = 100  # a fraction whose denominator divides this stays a fraction


class Precedence(IntEnum):
    """That of an expression's outermost operator."""

    SUM, ELEMENTWISE, PRODUCT, POWER, ATOM = range(5)


class Printed(str):
    """Text that knows its precedence. A plain string is an atom, such as a function's call."""

    precedence: Precedence

    def __new__(cls, text: str, precedence: Precedence) -> Self:
        printed = super().__new__(cls, text)
        printed.precedence = precedence
        return printed


def precedence_of(text: str) -> Precedence:
    return getattr(text, "precedence", Precedence.ATOM)


def is_name(x: Expr) -> bool:
    """Whether `x` is a symbol of any kind. SymPy says so of an element of one too."""
    return getattr(x, "is_symbol", False) and not isinstance(x, MatrixElement | sp.Indexed)


def count_free(x: Expr, z: Expr) -> int:
    """How often `z` occurs in `x`, apart from functions that have it as their own variable."""
    if isinstance(x, sp.Lambda) and z in x.variables:
        return 0
    return 1 if x == z else sum(count_free(arg, z) for arg in x.args)


def sigmoid_argument(x: Expr) -> Expr:
    """`u`, if `x` is a power of `1 / (1 + exp(-u))`, and otherwise None."""
    if x.is_Pow and x.exp.is_Integer and x.exp < 0 and isinstance(rest := x.base - 1, sp.exp):
        return -rest.exp
    return None


def as_decimal(x: Expr) -> Decimal | None:
    """A number that its author wrote as a decimal, such as 1e-5, in that form again."""
    if x.is_Float:
        return Decimal(f"{x:.15g}").normalize() if x.is_finite else None
    if x.is_Rational and x.q >= _SHORTEST_DECIMAL and 10**12 % x.q == 0 and x.q % 5 == 0:
        return (Decimal(x.p) / x.q).normalize()
    return None


class Layout:
    """The base of both printers. Each entry of `_forms` is a format string."""

    printmethod = None  # the classes' own hooks lead here
    _forms: ClassVar[Mapping[str, str]]
    _print: Callable[..., str]

    def __init__(self) -> None:
        super().__init__()
        self._operands: dict[Expr, str] = {}  # what the variable of an elementwise function is

    # Each printer spells these in its own way.

    def _call(self, name: str, *args: Expr) -> str:
        raise NotImplementedError

    def _juxtaposed(self, factors: Sequence[str]) -> str:
        raise NotImplementedError

    def _quotient(self, above: Sequence[str], below: Sequence[str], matrices: Sequence[str]) -> str:
        raise NotImplementedError

    def _decimal(self, x: Decimal) -> str:
        raise NotImplementedError

    def _name(self, symbol: Expr) -> str:
        raise NotImplementedError

    # Their shared means.

    def _within(self, x: Expr, precedence: Precedence) -> str:
        """`x`, which may be printed already, in parentheses if its precedence is lower."""
        text = x if isinstance(x, str) else self._print(x)
        return text if precedence_of(text) >= precedence else self._forms["group"].format(text)

    def _form(self, name: str, precedence: Precedence, *parts: str) -> str:
        return Printed(self._forms[name].format(*parts), precedence)

    def _joined(self, factors: Sequence[str]) -> str:
        if len(factors) < 2:
            return factors[0] if factors else "1"
        return self._juxtaposed([self._within(f, Precedence.PRODUCT) for f in factors])

    def _negative(self, text: str) -> str:
        return Printed(f"-{self._within(text, Precedence.ELEMENTWISE)}", Precedence.SUM)

    @contextmanager
    def _standing_for(self, variable: Expr, text: str) -> Iterator[None]:
        outer, self._operands = self._operands, {**self._operands, variable: text}
        try:
            yield
        finally:
            self._operands = outer

    # Scalars.

    def _print_Symbol(self, x: Expr) -> str:
        return self._operands[x] if x in self._operands else self._name(x)

    _print_Dummy = _print_MatrixSymbol = _print_NamedMatrix = _print_IndexedBase = _print_Symbol

    def _print_Rational(self, x: Expr) -> str:
        return self._product(x, [])

    _print_Integer = _print_Half = _print_Float = _print_Mul = _print_Rational
    _print_Zero = _print_One = _print_NegativeOne = _print_Rational

    def _product(self, scale: Expr, matrices: Sequence[Expr]) -> str:
        number, rest = scale.as_coeff_Mul()
        for factor in sp.Mul.make_args(rest):
            if factor.is_Add and all(term.could_extract_minus_sign() for term in factor.args):
                number, rest = -number, rest / factor * -factor
        if number.is_extended_negative:
            return self._negative(self._product(_scaled(-number, rest), matrices))
        above, below = self._number(number)
        for factor in sorted(sp.Mul.make_args(rest), key=_place_in_product) if rest != 1 else ():
            if self._is_divisor(factor):
                below.append(self._print(factor.base**-factor.exp))
            else:
                above.append(self._print(factor))
        factors = [*map(self._print, matrices)]
        return self._quotient(above, below, factors) if below else self._joined(above + factors)

    def _number(self, x: Expr) -> tuple[list[str], list[str]]:
        """The factors that `x` puts above and below the line."""
        if (decimal := as_decimal(x)) is not None:
            return [self._decimal(decimal)], []
        if not x.is_Rational:
            return [self._print(x)], []
        return [str(x.p)] * (x.p != 1), [str(x.q)] * (x.q != 1)

    def _is_divisor(self, x: Expr) -> bool:
        return bool(x.is_Pow and x.exp.could_extract_minus_sign()) and sigmoid_argument(x) is None

    def _print_Add(self, x: Expr) -> str:
        """Positive terms come first, and small ones last: `x + 1` and `K + s I`, but `1 - x`."""
        terms = x.args if x.is_Matrix else x.as_ordered_terms()
        terms = sorted(terms, key=lambda term: (not term.has(*self._operands), _is_small(term, x)))
        first, *rest = sorted(map(self._print, terms), key=lambda text: text.startswith("-"))
        signed = (f" - {t[1:]}" if t.startswith("-") else f" + {t}" for t in rest)
        return Printed(first + "".join(signed), Precedence.SUM)

    _print_MatAdd = _print_Add

    def _print_Pow(self, x: Expr) -> str:
        if (u := sigmoid_argument(x)) is not None:
            text = self._call("sigmoid", u)
            return text if x.exp == -1 else self._raised("power", text, -x.exp)
        if self._is_divisor(x):
            return self._product(x, [])
        return self._raised("power", self._print(x.base), x.exp)

    def _raised(self, form: str, base: str, exponent: Expr) -> str:
        raise NotImplementedError

    def _print_Mod(self, x: Expr) -> str:
        if getattr(x, "is_position", False):  # that -1 means the last is no news to a reader
            return self._print(x.args[0])
        return self._form(
            "mod", Precedence.SUM, *(self._within(a, Precedence.POWER) for a in x.args)
        )

    def _print_Heaviside(self, x: Expr) -> str:
        return self._call("step", *x.pargs)

    def _print_Piecewise(self, x: Expr) -> str:
        if [value for value, _ in x.args] in ([1, 0], [0, 1]) and x.args[1].cond == sp.true:
            value, condition = x.args[0]
            holds = self._print(condition if value else ~condition)
            return self._form("indicator", Precedence.ATOM, holds)
        cases = [
            self._forms["otherwise" if condition == sp.true else "case"].format(
                self._print(value), self._print(condition)
            )
            for value, condition in x.args
        ]
        return self._form("cases", Precedence.SUM, self._forms["next case"].join(cases))

    def _print_Choice(self, x: Expr) -> str:
        z = sp.Dummy()
        with self._standing_for(z, self._print(x.args[0])):
            return self._print(x.with_argument(z))

    # Matrices.

    def _print_MatMul(self, x: Expr) -> str:
        matrices, scalars = sp.sift(x.args, lambda arg: bool(arg.is_Matrix), binary=True)
        return self._product(sp.Mul(*scalars), matrices)

    def _print_Transpose(self, x: Expr) -> str:
        return self._form("transpose", Precedence.POWER, self._within(x.arg, Precedence.ATOM))

    def _print_HadamardProduct(self, x: Expr) -> str:
        above, below = [], []
        for factor in x.args:
            if isinstance(factor, sp.HadamardPower) and factor.exp.could_extract_minus_sign():
                below.append(self._elementwise_power(factor.base, -factor.exp))
            else:
                above.append(self._print(factor))
        return self._elementwise_quotient(above, below)

    def _elementwise_quotient(self, above: Sequence[str], below: Sequence[str]) -> str:
        def joined(factors: Sequence[str]) -> str:
            if len(factors) < 2:
                return factors[0] if factors else "1"
            parts = [self._within(factor, Precedence.POWER) for factor in factors]
            return Printed(self._forms["times by element"].join(parts), Precedence.ELEMENTWISE)

        if not below:
            return joined(above)
        sides = (self._within(joined(side), Precedence.POWER) for side in (above, below))
        return Printed(self._forms["over by element"].join(sides), Precedence.ELEMENTWISE)

    def _print_HadamardPower(self, x: Expr) -> str:
        if x.exp.could_extract_minus_sign():
            return self._elementwise_quotient([], [self._elementwise_power(x.base, -x.exp)])
        return self._elementwise_power(x.base, x.exp)

    def _elementwise_power(self, base: Expr, exponent: Expr) -> str:
        text = self._print(base)
        return text if exponent == 1 else self._raised("power by element", text, exponent)

    def _print_ElementwiseApplyFunction(self, x: Expr) -> str:
        """`tanh(X w)` as on the board, or by entries if it could be taken for a matrix product."""
        (z,), body = x.function.variables, x.function.expr
        if count_free(body, z) == 1:
            with self._standing_for(z, self._print(x.expr)):
                return self._function_of_elements(body, z, x.expr)
        at = self._unused_indices(x)[: 1 + (x.cols != 1)]
        with self._standing_for(z, self._element(x.expr, at)):
            return self._by_entries(self._print(body), zip(at, x.shape))

    def _function_of_elements(self, body: Expr, z: Expr, matrix: Expr) -> str:
        return self._print(body)

    def _unused_indices(self, x: Expr) -> list[Expr]:
        taken = {part.name for part in sp.preorder_traversal(x) if is_name(part)}
        return [sp.Dummy(name) for name in (*"ijlmpq", "i_1", "i_2") if name not in taken]

    def _by_entries(self, entry: str, axes: Any) -> str:
        raise NotImplementedError

    def _element(self, array: Expr, at: Sequence[Expr]) -> str:
        return self._subscripted(array, [*map(self._print, at)])

    def _subscripted(self, array: Expr, at: Sequence[str]) -> str:
        raise NotImplementedError

    def _print_MatrixElement(self, x: Expr) -> str:
        return self._element(x.parent, x.args[1 : 2 if x.parent.cols == 1 else 3])

    def _print_Indexed(self, x: Expr) -> str:
        return self._element(x.base, x.indices)

    def _print_MatrixSlice(self, x: Expr) -> str:
        def span(start: Expr, stop: Expr, size: Expr) -> str:
            if stop - start == 1:
                return self._print(start)
            ends = [self._print(n) if n != end else "" for n, end in ((start, 0), (stop, size))]
            return ":".join(ends)

        spans = [span(s[0], s[1], n) for s, n in zip((x.rowslice, x.colslice), x.parent.shape)]
        return self._subscripted(x.parent, spans[: 1 + (x.parent.cols != 1)])

    def _print_FunctionMatrix(self, x: Expr) -> str:
        axes = [(i, n) for i, n in zip(x.lamda.variables, x.shape) if n != 1]
        return self._by_entries(self._print(x.lamda.expr), axes)

    def _print_ArrayComprehension(self, x: Expr) -> str:
        axes = [(i, last + 1) for i, _, last in x.limits if last != 0]
        return self._by_entries(self._print(x.function), axes)

    def _print_Trace(self, x: Expr) -> str:
        if x.arg.shape != (1, 1):
            return self._call("tr", x.arg)
        # Beside another factor, an inner product needs parentheses.
        text = self._print(x.arg)
        return Printed(text, min(precedence_of(text), Precedence.ELEMENTWISE))

    def _print_Determinant(self, x: Expr) -> str:
        return self._call("det", x.arg)

    def _print_DiagMatrix(self, x: Expr) -> str:
        return self._call("diag", x.args[0])

    _print_DiagonalOf = _print_DiagMatrix

    def _print_ArrayFunction(self, x: Expr) -> str:
        return self._call(x.title, *x.shown_args)

    _print_Variance = _print_ArrayFunction  # SymPy has a class of that name too

    # Definitions.

    def _definitions(self, definitions: Mapping[Expr, Expr]) -> list[tuple[str, str]]:
        """Both sides of each line. The factors of one decomposition share a line."""
        names, lines = {value: name for name, value in definitions.items()}, {}
        for name, value in definitions.items():
            factors = [names.get(factor) for factor in getattr(value, "factors", [None])]
            if None in factors:
                lines[self._print(name)] = self._print(value)
            else:
                left, values, right = factors
                middle, transposed = self._call("diag", values), self._print(sp.Transpose(right))
                product = self._joined([self._print(left), middle, transposed])
                lines[product] = self._call(value.decomposition, *value.args)
        return list(lines.items())


def _scaled(number: Expr, rest: Expr) -> Expr:
    """`number * rest`, which SymPy would multiply out if `rest` is a sum."""
    if number == 1 or rest == 1:
        return number * rest
    return sp.Mul(number, *sp.Mul.make_args(rest), evaluate=False)


def _is_small(term: Expr, total: Expr) -> bool:
    """Whether a term looks like an offset or a penalty, beside the others in its sum."""
    if not total.is_Matrix:
        return bool(term.is_number or (term.is_Symbol and total.has(sp.MatrixExpr)))
    scalars = [arg for arg in term.args if not arg.is_Matrix]
    is_multiple = isinstance(term, sp.MatMul) and len(term.args) == len(scalars) + 1
    return is_multiple or isinstance(term, sp.Identity)


def _place_in_product(factor: Expr) -> tuple[int, object]:
    """Constants and sizes come first, then symbols, sums, functions, and sums over an index."""
    base = factor.base if factor.is_Pow else factor
    is_call = base.is_Function or sigmoid_argument(factor) is not None
    kinds = isinstance(base, sp.Sum | sp.Product), is_call, base.is_Add, not base.is_Atom
    place = next((5 - k for k, holds in enumerate(kinds) if holds), 1)
    return -1 if factor.is_number and not is_call else place - bool(
        base.is_Symbol and base.is_integer
    ), sp.default_sort_key(base)
