"""How numbers, arrays and operations are written, as plain text and as MathML at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from html import escape

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.indices import Basic, Span, numpy_key
from algrad.algebra.operation import Operation
from algrad.algebra.operations import analytic, arithmetic, comparison, products
from algrad.algebra.operations.conversion import Astype
from algrad.algebra.operations.indexing import Gather, Scatter, Slice, Update
from algrad.algebra.operations.layout import Broadcast, Permute, Reshape
from algrad.algebra.operations.reductions import Reduction
from algrad.shapes.sizes import Shape

MINUS, TIMES = "\N{MINUS SIGN}", "\N{MULTIPLICATION SIGN}"
_MOST_SHOWN = 4  # along one axis, or as the arguments of one function


class Precedence(IntEnum):
    """The precedence of an expression's outermost operator, which decides where parentheses go."""

    RELATION, SUM, PRODUCT, POWER, ATOM = range(5)


@dataclass(frozen=True, slots=True)
class Math:
    """An expression, as plain text and as MathML."""

    text: str
    markup: str  # one MathML element
    precedence: Precedence = Precedence.ATOM
    cases: tuple[tuple[Math, Math], ...] = ()  # each value and its condition, if it is piecewise
    placed: tuple[Math, Math] | None = None  # an index and what is there, if the rest is zero

    def within(self, precedence: int) -> Math:
        """This expression, in parentheses if its precedence is lower than the one given."""
        return self if self.precedence >= precedence else row(sign("("), self, sign(")"))

    def styled(self, style: str) -> Math:
        return Math(self.text, f'<mrow class="{style}">{self.markup}</mrow>', self.precedence)


def symbol(name: str) -> Math:
    return Math(name, f"<mi>{escape(name)}</mi>")


def sign(text: str) -> Math:
    attributes = ' stretchy="false"' if text in "()[]|" else ""
    return Math(text, f"<mo{attributes}>{escape(text.strip())}</mo>")


def words(text: str) -> Math:
    return Math(text, f"<mtext>{escape(text).replace(' ', '&nbsp;')}</mtext>")


def row(*parts: Math, precedence: Precedence = Precedence.ATOM) -> Math:
    markup = "".join(part.markup for part in parts)
    return Math("".join(part.text for part in parts), f"<mrow>{markup}</mrow>", precedence)


def applied(name: str, operands: Sequence[Math]) -> Math:
    if len(operands) > _MOST_SHOWN:
        operands = [*operands[:2], symbol("…"), operands[-1]]
    listed = [part for x in operands for part in (sign(", "), x)][1:]
    return row(symbol(name), sign("("), *listed, sign(")"))


def digits(x: Data, precision: int = 4) -> str:
    """A number, rounded to a few significant digits."""
    x = np.asarray(x).item()
    if isinstance(x, int):
        return str(x).replace("-", MINUS)
    if not isinstance(x, complex) and 1000 <= abs(x) < 1e6:
        precision = len(str(round(abs(x))))
    text = format(x + 0.0, f".{precision}g")  # adding zero drops the sign of -0.0
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-").replace("-", MINUS)


def summary(x: Data) -> str:
    """An array on one short line: its elements if they are few, and otherwise their range."""
    x = np.asarray(x)
    if x.size <= _MOST_SHOWN:
        return _nested(x, 3 if x.ndim else 4)
    if x.dtype.kind == "b":
        return f"{np.count_nonzero(x)} of {x.size} True"
    prefix, x = ("size ", np.abs(x)) if x.dtype.kind == "c" else ("", x)
    low, high = x.min(), x.max()
    if low != low:
        return f"{np.count_nonzero(x != x)} of {x.size} nan"
    return prefix + (
        f"all {digits(low)}" if low == high else f"{digits(low, 3)} to {digits(high, 3)}"
    )


def literal(x: Data) -> Math:
    """A number or an array, with the middle of a long axis left out."""
    x = np.asarray(x)
    if x.ndim == 0:
        text = digits(x)
        loose = text.startswith(MINUS) or x.dtype.kind == "c"
        return Math(text, f"<mn>{text}</mn>", Precedence.SUM if loose else Precedence.ATOM)
    if x.ndim > 2 or not x.size:
        text = f"[{summary(x)}]" if x.size > _MOST_SHOWN else summary(x)
        return Math(text, f"<mtext>{text}</mtext>")
    matrix = np.atleast_2d(x)
    rows, columns = (shown_positions(n, _MOST_SHOWN) for n in matrix.shape)
    cells = [
        ["⋮" if i is None else "…" if j is None else digits(matrix[i, j], 3) for j in columns]
        for i in rows
    ]
    lines = ("".join(f"<mtd><mn>{cell}</mn></mtd>" for cell in line) for line in cells)
    return Math(
        _nested(x, 3), f"<mtable>{''.join(f'<mtr>{line}</mtr>' for line in lines)}</mtable>"
    )


def shown_positions(length: int, most: int) -> list[int | None]:
    """The positions to show along an axis, with None for the gap."""
    if length <= most:
        return list(range(length))
    return [*range(most // 2), None, *range(length - (most - 1) // 2, length)]


def _nested(x: Data, precision: int) -> str:
    if x.ndim == 0:
        return digits(x, precision)
    positions = shown_positions(len(x), _MOST_SHOWN)
    return f"[{' '.join('…' if i is None else _nested(x[i], precision) for i in positions)}]"


_INFIX: dict[type[Operation], tuple[str, Precedence]] = {
    **dict.fromkeys([arithmetic.Multiply, arithmetic.Chain], (" · ", Precedence.PRODUCT)),
    **dict.fromkeys([products.Matmul, products.ChainMatmul], (" @ ", Precedence.PRODUCT)),
    **dict.fromkeys([arithmetic.Subtract, analytic.Gap], (f" {MINUS} ", Precedence.SUM)),
    arithmetic.Add: (" + ", Precedence.SUM),
    comparison.Less: (" < ", Precedence.RELATION),
    comparison.LessEqual: (" ≤ ", Precedence.RELATION),
    comparison.Greater: (" > ", Precedence.RELATION),
    comparison.GreaterEqual: (" ≥ ", Precedence.RELATION),
    comparison.Equal: (" == ", Precedence.RELATION),
    comparison.NotEqual: (" ≠ ", Precedence.RELATION),
}


def format_operation(op: Operation, operands: Sequence[Math], shapes: Sequence[Shape]) -> Math:
    """`op` applied to operands of the given shapes, as one would write it on a blackboard."""
    match type(op), operands:
        case kind, (a, b) if kind in _INFIX:
            text, precedence = _INFIX[kind]
            return row(
                a.within(max(precedence, 1)),
                sign(text),
                b.within(precedence + 1),
                precedence=precedence,
            )
        case arithmetic.Divide | arithmetic.ChainDivide, (a, b):
            return _fraction(a, b)
        case arithmetic.Reciprocal, (x,):
            return _fraction(literal(1), x)
        case arithmetic.Negative, (x,):
            return row(sign(MINUS), x.within(Precedence.PRODUCT), precedence=Precedence.SUM)
        case arithmetic.Pow, (a, b):
            return _raised(a, b, "^" + b.within(Precedence.ATOM).text)
        case arithmetic.Square, (x,):
            return _raised(x, literal(2), "²")
        case analytic.Sqrt, (x,):
            return Math(
                f"√{x.within(Precedence.ATOM).text}", f"<msqrt>{x.markup}</msqrt>", Precedence.POWER
            )
        case comparison.Abs, (x,):
            return row(sign("|"), x, sign("|"))
        case analytic.Sech2, _:
            return applied("sech²", operands)
        case comparison.Maximum, _:
            return applied("max", operands)
        case comparison.Minimum, _:
            return applied("min", operands)
        case comparison.Where, (condition, a, b):
            return _piecewise(condition, a, b)
    return _with_parameters(op, operands, shapes)


def _with_parameters(op: Operation, operands: Sequence[Math], shapes: Sequence[Shape]) -> Math:
    match op:
        case Permute(axes=(1, 0)):
            return _raised(operands[0], symbol("\N{DOWN TACK}"), "ᵀ")
        case Slice():
            return row(operands[0].within(Precedence.ATOM), _subscript(op.index, shapes[0]))
        case Gather():
            return row(operands[0].within(Precedence.ATOM), _selection(op.axis, operands[1:]))
        case Update():
            return _written(op.add, operands[0], _subscript(op.index, shapes[0]), operands[1])
        case Scatter():
            return _written(op.add, operands[0], _selection(op.axis, operands[2:]), operands[1])
        case Reshape() | Broadcast():
            return applied(op.name, [*operands, symbol(TIMES.join(map(str, op.shape)) or "()")])
        case Reduction() | Permute() if op.axes != tuple(range(len(shapes[0]))):
            return applied(op.name, [*operands, symbol(f"axis={','.join(map(str, op.axes))}")])
        case Astype():
            return applied(op.dtype.name, operands)
    return applied(op.name, operands)


def _piecewise(condition: Math, a: Math, b: Math) -> Math:
    """A definition by cases. If `b` is one too, its cases carry on the list."""
    equality = Math(condition.text.replace("==", "="), condition.markup.replace("==", "="))
    cases = (a, row(words("if "), equality)), *(b.cases or [(b, words("otherwise"))])
    text = "; ".join(f"{value.text} {when.text}" for value, when in cases)
    rows = (f"<mtr><mtd>{x.markup}</mtd><mtd>{when.markup}</mtd></mtr>" for x, when in cases)
    return Math(f"{{{text}}}", f'<mtable class="cases">{"".join(rows)}</mtable>', cases=cases)


def _written(add: bool, target: Math, index: Math, v: Math) -> Math:
    """An array after a write to a part of it."""
    shown = v.within(Precedence.SUM)
    change = [shown, words(" added at "), index] if add else [index, words(" set to "), shown]
    whole = row(
        target.within(Precedence.ATOM), words(" with "), *change, precedence=Precedence.RELATION
    )
    return replace(whole, placed=(index, v)) if add and target.text == "0" else whole


def _selection(axis: int, indices: Sequence[Math]) -> Math:
    listed = [part for x in [*[symbol(":")] * axis, *indices] for part in (sign(", "), x)][1:]
    return row(sign("["), *listed, sign("]"))


def _fraction(a: Math, b: Math) -> Math:
    text = f"{a.within(Precedence.PRODUCT).text} / {b.within(Precedence.POWER).text}"
    return Math(text, f"<mfrac>{a.markup}{b.markup}</mfrac>", Precedence.PRODUCT)


def _raised(base: Math, exponent: Math, text: str) -> Math:
    base = base.within(Precedence.ATOM)
    return Math(base.text + text, f"<msup>{base.markup}{exponent.markup}</msup>", Precedence.POWER)


def _subscript(index: Basic, shape: Shape) -> Math:
    sizes, parts = iter(shape), []
    for entry, key in zip(index, numpy_key(index)):
        size = None if entry is None else next(sizes)
        if isinstance(entry, Span):
            stop = "" if key.stop in (size, None) else key.stop
            start = "" if key.start == 0 and key.step > 0 else key.start
            parts.append(f"{start}:{stop}" + (f":{key.step}" if key.step != 1 else ""))
        else:
            parts.append(str(entry))
    return symbol(f"[{', '.join(parts)}]")
