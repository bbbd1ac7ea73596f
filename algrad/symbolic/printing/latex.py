"""A formula in LaTeX, with no package beyond `amsmath`."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any, ClassVar

import sympy as sp
from sympy.printing.latex import LatexPrinter

from algrad.symbolic.numbers import Expr
from algrad.symbolic.printing.latex_names import distinct_names
from algrad.symbolic.printing.layout import Layout, Precedence, Printed, is_name, precedence_of

_LONGEST_NUMERATOR = 60  # characters of a matrix that goes above the line of a fraction
_BUILT_IN = {"det", "exp", "max", "min"}
# The letters that SymPy prints for its own constants and functions.
_LETTERS_OF = {
    **{sp.pi: r"\pi", sp.E: "e", sp.I: "i", sp.EulerGamma: r"\gamma", sp.zeta: r"\zeta"},
    **{sp.gamma: r"\Gamma", sp.uppergamma: r"\Gamma", sp.lowergamma: r"\gamma"},
}
_TAKES_ITS_POWER = sp.sin, sp.cos, sp.tan, sp.sinh, sp.cosh, sp.tanh  # as in cos^2(x)


class PaperPrinter(Layout, LatexPrinter):
    """Prints the `formulas` and their parts. `custom` gives the user's LaTeX for a symbol, or None.

    Where the user has a symbol such as `I`, `e` or `sigma`, the notation gives way to it.
    """

    _forms: ClassVar[Mapping[str, str]] = {
        "group": r"\left({}\right)",
        "power": "{}^{{{}}}",
        "power by element": r"{}^{{\circ {}}}",
        "times by element": r" \circ ",
        "over by element": r" \oslash ",
        "transpose": r"{}^{{\top}}",
        "mod": r"{} \bmod {}",
        "indicator": r"\left[{}\right]",
        "cases": r"\begin{{cases}} {} \end{{cases}}",
        "case": r"{} & \text{{if }} {}",
        "otherwise": r"{} & \text{{otherwise}}",
        "next case": r" \\ ",
    }

    def __init__(self, formulas: Sequence[Expr], custom: Callable[[Expr], str | None]) -> None:
        super().__init__()
        parts = {part for x in formulas for part in sp.preorder_traversal(x)}
        symbols = [x for x in parts if is_name(x) and not x.is_Dummy]
        reserved = [_LETTERS_OF.get(x.func if x.args else x, "") for x in parts]
        self._names = distinct_names({x.name for x in symbols if x.name.isidentifier()}, reserved)
        self._taken, self._custom = set(self._names.values()), custom

    def _letter(self, letter: str, otherwise: str) -> str:
        return otherwise if letter in self._taken else letter

    def _name(self, symbol: Expr) -> str:
        default = None if symbol.is_Dummy else self._custom(symbol) or self._names.get(symbol.name)
        text: str = default or sp.latex(sp.Symbol(symbol.name))
        return Printed(text, Precedence.POWER) if "^" in text else text

    def _call(self, name: str, *args: Expr) -> str:
        head = rf"\{name}" if name in _BUILT_IN else rf"\operatorname{{{name}}}"
        head = self._letter(r"\sigma", head) if name == "sigmoid" else head
        return head + self._forms["group"].format(", ".join(map(self._print, args)))

    def _juxtaposed(self, factors: Sequence[str]) -> str:
        text = factors[0]
        for before, factor in pairwise(factors):
            if factor[0].isdigit() or factor.startswith(r"\frac"):
                text += r" \cdot "
            else:  # two words would run together
                text += r" \, " if r"\mathrm" in (before[:7], factor[:7]) else " "
            text += factor
        return Printed(text, Precedence.PRODUCT)

    def _joined(self, factors: Sequence[str]) -> str:
        if factors and _is_over_an_index(factors[-1]):  # it reaches to the end of the term anyway
            text = super()._joined([*factors[:-1], Printed(factors[-1], Precedence.PRODUCT)])
            return Printed(text, Precedence.ELEMENTWISE)
        return super()._joined(factors)

    def _quotient(self, above: Sequence[str], below: Sequence[str], matrices: Sequence[str]) -> str:
        is_number = len(below) == 1 and below[0].isdigit()
        if len(matrices) == 1 and len(matrices[0]) <= _LONGEST_NUMERATOR:
            if not above and not is_number and r"\frac" not in matrices[0]:
                above, matrices = matrices, []
        elif not matrices and above and _is_over_an_index(above[-1]):
            above, matrices = above[:-1], above[-1:]
        fraction = rf"\frac{{{self._joined(above)}}}{{{self._joined(below)}}}"
        return self._joined([Printed(fraction, Precedence.PRODUCT), *matrices])

    def _decimal(self, x: Decimal) -> str:
        if -4 < x.adjusted() < 6:
            return f"{x:f}"
        digits, power = f"{x.scaleb(-x.adjusted()):f}", f"10^{{{x.adjusted()}}}"
        return Printed(power if digits == "1" else rf"{digits} \cdot {power}", Precedence.PRODUCT)

    def _raised(self, form: str, base: str, exponent: Expr) -> str:
        if exponent == sp.S.Half:
            return rf"\sqrt{{{base}}}"
        power = f"{exponent.p}/{exponent.q}" if exponent.is_Rational else self._print(exponent)
        power = power.removesuffix("/1")
        call = re.match(rf"\\({'|'.join(f.__name__ for f in _TAKES_ITS_POWER)})\\left", base)
        if call and exponent.is_Integer and precedence_of(base) == Precedence.ATOM:
            return Printed(rf"\{call[1]}^{{{power}}}{base[call.end(1) :]}", Precedence.POWER)
        if exponent.is_Add and form != "power":
            power = self._forms["group"].format(power)
        return self._form(form, Precedence.POWER, self._within(base, Precedence.ATOM), power)

    def _print_Basic(self, x: Expr) -> str:
        """Constants such as pi print themselves, by the hook that this printer does not call."""
        return super()._print_Basic(x) if x.args else sp.latex(x)

    # Functions.

    def _print_Function(self, x: Expr) -> str:
        if isinstance(x, (*_TAKES_ITS_POWER, sp.log)):
            return rf"\{x.func.__name__}{self._forms['group'].format(self._print(x.args[0]))}"
        return super()._print_Function(x)

    _print_log = _print_Function

    def _print_exp(self, x: Expr) -> str:
        exponent = self._print(x.exp)
        is_small = r"\frac" not in exponent and len(exponent) < 30 and not self._operands
        if is_small and "e" not in self._taken:
            return Printed(f"e^{{{exponent}}}", Precedence.POWER)
        return self._call("exp", x.exp)

    def _print_polygamma(self, x: Expr) -> str:
        head = self._letter(r"\psi", r"\operatorname{digamma}")
        order = f"^{{({self._print(x.args[0])})}}" if x.args[0] else ""
        return head + order + self._forms["group"].format(self._print(x.args[1]))

    def _print_KroneckerDelta(self, x: Expr) -> str:
        a, b = map(self._print, x.args[:2])
        if r"\delta" in self._taken:
            return self._forms["indicator"].format(f"{a} = {b}")
        return rf"\delta_{{{_subscript([a, b])}}}"

    def _function_of_elements(self, body: Expr, z: Expr, matrix: Expr) -> str:
        """A scalar that is added to a square matrix could be taken for a multiple of `I`."""
        by_element = isinstance(matrix, sp.HadamardPower) or hasattr(matrix, "function")
        if body.is_Add and matrix.rows == matrix.cols and not by_element:
            offset, rest = body.as_independent(z, as_Add=True)
            ones = sp.MatMul(offset, sp.OneMatrix(*matrix.shape))
            return self._print_Add(sp.MatAdd(sp.MatMul(rest / z, matrix), ones))
        return self._print(body)

    # Sums and arrays.

    def _by_entries(self, entry: str, axes: Any) -> str:
        return rf"\left[{entry}\right]_{{{_subscript([self._print(i) for i, _ in axes])}}}"

    def _print_Sum(self, x: Expr) -> str:
        if type(x) in (sp.Sum, sp.Product):  # the user's own, whose limits may be anything
            return Printed(sp.latex(x), Precedence.SUM)
        body, (i, *_) = x.args
        term = self._within(body, Precedence.ELEMENTWISE)
        return Printed(rf"\{x.numpy_name}_{{{self._print(i)}}} {term}", Precedence.ELEMENTWISE)

    _print_Product = _print_Maximum = _print_Sum

    def _subscripted(self, array: Expr, at: Sequence[str]) -> str:
        text = self._within(array, Precedence.ATOM)
        if text.endswith("}") and "_{" in text:  # it has a subscript already
            text = self._forms["group"].format(text)
        return f"{text}_{{{_subscript(at)}}}"

    # Matrices.

    def _print_Inverse(self, x: Expr) -> str:
        return self._form("power", Precedence.POWER, self._within(x.arg, Precedence.ATOM), "-1")

    def _print_Transpose(self, x: Expr) -> str:
        if isinstance(x.arg, sp.Inverse):
            matrix = self._within(x.arg.arg, Precedence.ATOM)
            return self._form("power", Precedence.POWER, matrix, r"-\top")
        return super()._print_Transpose(x)

    def _print_DiagMatrix(self, x: Expr) -> str:
        if isinstance(v := x.args[0], sp.HadamardPower) and v.exp.is_negative:
            return self._raised("power", self._call("diag", v.base), v.exp)
        return super()._print_DiagMatrix(x)

    def _print_Norm(self, x: Expr) -> str:
        matrix, order = x.args
        subscript = "_{1}" if order == 1 else "" if 1 in matrix.shape else "_{F}"
        return rf"\left\|{self._print(matrix)}\right\|{subscript}"

    def _print_Identity(self, x: Expr) -> str:
        return self._letter("I", r"\mathrm{Id}")

    def _print_OneMatrix(self, x: Expr) -> str:
        column = r"\mathbf{1}"
        row = self._form("transpose", Precedence.POWER, column)
        return self._joined([column] * (x.rows != 1) + [row] * (x.cols != 1))

    def _print_ZeroMatrix(self, x: Expr) -> str:
        return r"\mathbf{0}"

    def _print_MatrixBase(self, x: Expr) -> str:
        rows = r" \\ ".join(" & ".join(map(self._print, row)) for row in x.tolist())
        if x.cols > 10:  # amsmath's limit for a matrix
            return rf"\left[\begin{{array}}{{{'c' * x.cols}}} {rows} \end{{array}}\right]"
        return rf"\begin{{bmatrix}} {rows} \end{{bmatrix}}"

    def _print_Let(self, x: Expr) -> str:
        return Printed(self.lines([("", x.result)], x.definitions), Precedence.SUM)

    _print_MatrixLet = _print_Let

    def lines(self, results: Sequence[tuple[str, Expr]], definitions: Mapping[Expr, Expr]) -> str:
        """Each result after its label, and then the definitions."""
        # After a label, LaTeX would space a minus sign as a subtraction.
        lines = [
            f"{label} & {re.sub('^-', '{-}', self._print(y))}".lstrip() for label, y in results
        ]
        lines[-1] += r", \quad \text{where}" if definitions else ""
        lines += [rf"& \quad {name} = {value}" for name, value in self._definitions(definitions)]
        body = r" \\ ".join(lines)
        return rf"\begin{{aligned}} {body} \end{{aligned}}"


def _is_over_an_index(text: str) -> bool:
    starts = r"\sum_", r"\prod_", r"\max_", r"\min_"
    return text.startswith(starts) and precedence_of(text) == Precedence.ELEMENTWISE


def _subscript(positions: Sequence[str]) -> str:
    return ("" if all(len(p) == 1 and p.isalpha() for p in positions) else ",").join(positions)
