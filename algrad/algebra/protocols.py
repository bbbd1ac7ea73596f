"""The algebras' methods, in a small protocol for each family. Each binds one or more operations."""

from __future__ import annotations

from algrad.algebra.arrays import Array
from algrad.algebra.arraytype import Operand, V, dtype_of, is_inexact, shape_of
from algrad.algebra.core import Core
from algrad.algebra.operations import analytic, arithmetic, comparison, conversion, products
from algrad.algebra.roots import Root, mark_as_root, scaled_root, squared_root
from algrad.errors import ShapeError
from algrad.shapes.constraints import unify
from algrad.shapes.sizes import Shape


class Linked(Core[V]):
    """Higher-order derivatives, by running the backward pass in an algebra that differentiates."""

    def link(self, saved: V, node: object) -> V:
        """A value that the forward pass saved at `node`, as this algebra's backward pass sees it.

        It is just the data, except in the `Graph` that made the node: there it has its history
        again, so that the gradient can be differentiated in turn.
        """
        return saved


class Arith(Core[V]):
    """Arithmetic. A scalar may stand on either side."""

    def subtract(self, a: Operand[V], b: Operand[V]) -> V:
        """`a - b`."""
        return self.bind(arithmetic.SUBTRACT, a, b)

    def negative(self, x: Operand[V]) -> V:
        """`-x`."""
        return self.bind(arithmetic.NEGATIVE, x)

    def divide(self, a: Operand[V], b: Operand[V]) -> V:
        """`a / b`."""
        y: V = scaled_root(self.bind(arithmetic.DIVIDE, a, b), a, arithmetic.CHAIN_DIVIDE, b)
        return y

    def reciprocal(self, x: Operand[V]) -> V:
        """`1 / x`."""
        return self.bind(arithmetic.RECIPROCAL, x)

    def chain(self, a: Operand[V], b: Operand[V]) -> V:
        """`a * b` for derivative rules: zero times anything, NaN included, is zero."""
        return self.bind(arithmetic.CHAIN, a, b)

    def chain_divide(self, a: Operand[V], b: Operand[V]) -> V:
        """`a / b` for derivative rules: zero over anything is zero."""
        return self.bind(arithmetic.CHAIN_DIVIDE, a, b)

    def multiply(self, a: Operand[V], b: Operand[V]) -> V:
        """`a * b`."""
        if type(getattr(a, "origin", None)) is Root:
            root, factor = a, b
        elif type(getattr(b, "origin", None)) is Root:
            root, factor = b, a
        else:
            return self.bind(arithmetic.MULTIPLY, a, b)
        y: V = squared_root(a, b)
        if y is None:
            y = scaled_root(self.bind(arithmetic.MULTIPLY, a, b), root, arithmetic.CHAIN, factor)
        return y

    def square(self, x: Operand[V]) -> V:
        """`x * x`."""
        y = squared_root(x, x) if type(getattr(x, "origin", None)) is Root else None
        return self.bind(arithmetic.SQUARE, x) if y is None else y

    def pow(self, a: Operand[V], b: Operand[V]) -> V:
        """`a ** b`."""
        if type(b) in (int, float) and b in (1, 2) and is_inexact(a):
            return self.square(a) if b == 2 else self.copy(a)  # type: ignore[arg-type]
        return self.bind(arithmetic.POW, a, b)

    def real(self, x: V) -> V:
        """The real part."""
        return self.bind(conversion.REAL, x) if dtype_of(x).kind == "c" else self.copy(x)

    def imag(self, x: Operand[V]) -> V:
        """The imaginary part."""
        return self.bind(conversion.IMAG, x)

    def conj(self, x: V) -> V:
        """The complex conjugate."""
        return self.bind(conversion.CONJ, x) if dtype_of(x).kind == "c" else x


class Analytic(Core[V]):
    """Smooth functions of each element."""

    def exp(self, x: Operand[V]) -> V:
        """The exponential."""
        return self.bind(analytic.EXP, x)

    def expm1(self, x: Operand[V]) -> V:
        """`exp(x) - 1`, accurate near 0."""
        return self.bind(analytic.EXPM1, x)

    def log(self, x: Operand[V]) -> V:
        """The natural logarithm."""
        return self.bind(analytic.LOG, x)

    def log1p(self, x: Operand[V]) -> V:
        """`log(1 + x)`, accurate near 0."""
        return self.bind(analytic.LOG1P, x)

    def logaddexp(self, a: Operand[V], b: Operand[V]) -> V:
        """`log(exp(a) + exp(b))`, without overflow."""
        return self.bind(analytic.LOGADDEXP, a, b)

    def sqrt(self, x: Operand[V]) -> V:
        """The square root."""
        return self.bind(analytic.SQRT, x)

    def sin(self, x: Operand[V]) -> V:
        """The sine."""
        return self.bind(analytic.SIN, x)

    def cos(self, x: Operand[V]) -> V:
        """The cosine."""
        return self.bind(analytic.COS, x)

    def sinh(self, x: Operand[V]) -> V:
        """The hyperbolic sine."""
        return self.bind(analytic.SINH, x)

    def cosh(self, x: Operand[V]) -> V:
        """The hyperbolic cosine."""
        return self.bind(analytic.COSH, x)

    def tanh(self, x: Operand[V]) -> V:
        """The hyperbolic tangent."""
        return self.bind(analytic.TANH, x)

    def sigmoid(self, x: Operand[V]) -> V:
        """`1 / (1 + exp(-x))`."""
        return self.bind(analytic.SIGMOID, x)


class Compare(Array[V], Arith[V], Analytic[V]):
    """Comparisons and choices. At a tie the derivative is shared equally."""

    def less(self, a: Operand[V], b: Operand[V]) -> V:
        """`a < b`."""
        return self.bind(comparison.LESS, a, b)

    def less_equal(self, a: Operand[V], b: Operand[V]) -> V:
        """`a <= b`."""
        return self.bind(comparison.LESS_EQUAL, a, b)

    def greater(self, a: Operand[V], b: Operand[V]) -> V:
        """`a > b`."""
        return self.bind(comparison.GREATER, a, b)

    def greater_equal(self, a: Operand[V], b: Operand[V]) -> V:
        """`a >= b`."""
        return self.bind(comparison.GREATER_EQUAL, a, b)

    def equal(self, a: Operand[V], b: Operand[V]) -> V:
        """`a == b`."""
        return self.bind(comparison.EQUAL, a, b)

    def not_equal(self, a: Operand[V], b: Operand[V]) -> V:
        """`a != b`."""
        return self.bind(comparison.NOT_EQUAL, a, b)

    def logical_and(self, a: Operand[V], b: Operand[V]) -> V:
        """Whether both hold."""
        return self.bind(comparison.LOGICAL_AND, a, b)

    def logical_or(self, a: Operand[V], b: Operand[V]) -> V:
        """Whether either holds."""
        return self.bind(comparison.LOGICAL_OR, a, b)

    def logical_not(self, x: Operand[V]) -> V:
        """Whether `x` is false."""
        return self.bind(comparison.LOGICAL_NOT, x)

    def where(self, condition: Operand[V], a: Operand[V], b: Operand[V]) -> V:
        """`a` where `condition` holds, else `b`."""
        return self.bind(comparison.WHERE, condition, a, b)

    def maximum(self, a: Operand[V], b: Operand[V]) -> V:
        """The larger of each pair."""
        return self.bind(comparison.MAXIMUM, a, b)

    def minimum(self, a: Operand[V], b: Operand[V]) -> V:
        """The smaller of each pair."""
        return self.bind(comparison.MINIMUM, a, b)

    def relu(self, x: Operand[V]) -> V:
        """`maximum(x, 0)`, with slope 0 at 0."""
        return self.bind(comparison.RELU, x)

    def sign(self, x: Operand[V]) -> V:
        """-1, 0 or 1; for a complex number, its direction."""
        if dtype_of(x).kind == "c":
            return self.chain_divide(x, self.abs(x))
        return self.bind(comparison.SIGN, x)

    def abs(self, x: Operand[V]) -> V:
        """The absolute value, with slope 0 at 0."""

        def square(x: V) -> V:
            if dtype_of(x).kind == "c":
                return self.add(self.square(self.real(x)), self.square(self.imag(x)))
            return self.square(x)

        y: V = mark_as_root(self.bind(comparison.ABS, x), x, "abs", square)
        return y

    def select_argmax(self, a: Operand[V], b: Operand[V], x: Operand[V], y: Operand[V]) -> V:
        """`x` where `a >= b`, else `y`."""
        return self.where(self.greater_equal(a, b), x, y)

    def max_as(self, v: V, shape: Shape) -> V:
        """The maxima over the axes where `shape` has 1."""
        return self.reshape(self.max(v, _unit_axes("max_as", v, shape), keepdims=True), shape)

    def argmax_as(self, v: V, shape: Shape) -> V:
        """1 at each maximum over the axes where `shape` has 1, ties included, and 0 elsewhere."""
        top = self.max(v, _unit_axes("argmax_as", v, shape), keepdims=True)
        return self.astype(self.equal(v, top), dtype_of(v))

    def softmax_as(self, v: V, shape: Shape) -> V:
        """The softmax over the axes where `shape` has 1."""
        axes = _unit_axes("softmax_as", v, shape)
        top = self.max(v, axes, keepdims=True)  # its derivative keeps the winner's slope accurate
        weights = self.exp(self.subtract(v, top))
        return self.divide(weights, self.sum(weights, axes, keepdims=True))


class Matrix(Array[V]):
    """Matrix products, over the last two axes."""

    def matmul(self, a: Operand[V], b: Operand[V]) -> V:
        """`a @ b`."""
        return self.bind(products.MATMUL, a, b)

    def chain_matmul(self, a: Operand[V], b: Operand[V]) -> V:
        """`a @ b` for derivative rules: zero times anything is zero."""
        return self.bind(products.CHAIN_MATMUL, a, b)

    def matrix_transpose(self, x: V) -> V:
        """`x` with its last two axes swapped."""
        if len(shape_of(x)) < 2:
            raise self._shape_error("matrix_transpose needs at least two axes", x)
        return self.moveaxis(x, -1, -2)


class Algebra(Linked[V], Compare[V], Matrix[V]):
    """Every protocol together: the base class of interpreters, which need only write `apply`.

    >>> import algrad as ag
    >>> class Spelled(ag.Algebra):
    ...     def apply(self, op, *args):
    ...         return f"{op.name}({', '.join(map(str, args))})"
    >>> g = Spelled()
    >>> g.sin(g.add("x", 1))
    'sin(add(x, 1))'
    """

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def _unit_axes(name: str, v: object, shape: Shape) -> tuple[int, ...]:
    """The axes of `v` to reduce in order to get `shape`."""
    source = shape_of(v)
    if len(shape) > len(source):
        raise ShapeError(f"{name} cannot reduce {len(source)} axes to {len(shape)}")
    target = (1,) * (len(source) - len(shape)) + tuple(shape)
    for n, wanted in zip(source, target):
        if wanted != 1:
            unify(n, wanted, f"{name} needs each size kept or 1, but {{a}} is not {{b}}")
    return tuple(axis for axis, n in enumerate(target) if n == 1)
