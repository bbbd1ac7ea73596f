"""The algebras' methods, one small protocol to a family. Each is a `bind`, or a few of them."""

from __future__ import annotations

from algrad.algebra.arrays import Array
from algrad.algebra.arraytype import Data, dtype_of, is_inexact, shape_of
from algrad.algebra.core import Core
from algrad.algebra.operations import analytic, arithmetic, comparison, conversion, products
from algrad.algebra.roots import Root, mark_as_root, scaled_root, squared_root
from algrad.errors import ShapeError
from algrad.shapes.constraints import unify
from algrad.shapes.sizes import Shape


class Linked(Core):
    """Higher orders come from running the backward pass in an algebra that differentiates."""

    def link(self, saved: Data, node: Data) -> Data:
        """A value that the forward pass saved at `node`, as this algebra's backward pass sees it.

        It is just the data, except in the `Graph` that made the node: there it has its history
        again, so that the gradient can be differentiated in turn.
        """
        return saved


class Arith(Core):
    """Arithmetic. A scalar may stand on either side."""

    def subtract(self, a: Data, b: Data) -> Data:
        """`a - b`."""
        return self.bind(arithmetic.SUBTRACT, a, b)

    def negative(self, x: Data) -> Data:
        """`-x`."""
        return self.bind(arithmetic.NEGATIVE, x)

    def divide(self, a: Data, b: Data) -> Data:
        """`a / b`."""
        return scaled_root(self.bind(arithmetic.DIVIDE, a, b), a, arithmetic.CHAIN_DIVIDE, b)

    def reciprocal(self, x: Data) -> Data:
        """`1 / x`."""
        return self.bind(arithmetic.RECIPROCAL, x)

    def chain(self, a: Data, b: Data) -> Data:
        """`a * b` for derivative rules: zero times anything, NaN included, is zero."""
        return self.bind(arithmetic.CHAIN, a, b)

    def chain_divide(self, a: Data, b: Data) -> Data:
        """`a / b` for derivative rules: zero over anything is zero."""
        return self.bind(arithmetic.CHAIN_DIVIDE, a, b)

    def multiply(self, a: Data, b: Data) -> Data:
        """`a * b`."""
        if type(getattr(a, "origin", None)) is Root:
            root, factor = a, b
        elif type(getattr(b, "origin", None)) is Root:
            root, factor = b, a
        else:
            return self.bind(arithmetic.MULTIPLY, a, b)
        if (y := squared_root(a, b)) is not None:
            return y
        return scaled_root(self.bind(arithmetic.MULTIPLY, a, b), root, arithmetic.CHAIN, factor)

    def square(self, x: Data) -> Data:
        """`x * x`."""
        y = squared_root(x, x) if type(getattr(x, "origin", None)) is Root else None
        return self.bind(arithmetic.SQUARE, x) if y is None else y

    def pow(self, a: Data, b: Data) -> Data:
        """`a ** b`."""
        if type(b) in (int, float) and b in (1, 2) and is_inexact(a):
            return self.square(a) if b == 2 else self.copy(a)
        return self.bind(arithmetic.POW, a, b)

    def real(self, x: Data) -> Data:
        """The real part."""
        return self.bind(conversion.REAL, x) if dtype_of(x).kind == "c" else self.copy(x)

    def imag(self, x: Data) -> Data:
        """The imaginary part."""
        return self.bind(conversion.IMAG, x)

    def conj(self, x: Data) -> Data:
        """The complex conjugate."""
        return self.bind(conversion.CONJ, x) if dtype_of(x).kind == "c" else x


class Analytic(Core):
    """Smooth functions of each element."""

    def exp(self, x: Data) -> Data:
        """The exponential."""
        return self.bind(analytic.EXP, x)

    def expm1(self, x: Data) -> Data:
        """`exp(x) - 1`, accurate near 0."""
        return self.bind(analytic.EXPM1, x)

    def log(self, x: Data) -> Data:
        """The natural logarithm."""
        return self.bind(analytic.LOG, x)

    def log1p(self, x: Data) -> Data:
        """`log(1 + x)`, accurate near 0."""
        return self.bind(analytic.LOG1P, x)

    def logaddexp(self, a: Data, b: Data) -> Data:
        """`log(exp(a) + exp(b))`, without overflow."""
        return self.bind(analytic.LOGADDEXP, a, b)

    def sqrt(self, x: Data) -> Data:
        """The square root."""
        return self.bind(analytic.SQRT, x)

    def sin(self, x: Data) -> Data:
        """The sine."""
        return self.bind(analytic.SIN, x)

    def cos(self, x: Data) -> Data:
        """The cosine."""
        return self.bind(analytic.COS, x)

    def sinh(self, x: Data) -> Data:
        """The hyperbolic sine."""
        return self.bind(analytic.SINH, x)

    def cosh(self, x: Data) -> Data:
        """The hyperbolic cosine."""
        return self.bind(analytic.COSH, x)

    def tanh(self, x: Data) -> Data:
        """The hyperbolic tangent."""
        return self.bind(analytic.TANH, x)

    def sigmoid(self, x: Data) -> Data:
        """`1 / (1 + exp(-x))`."""
        return self.bind(analytic.SIGMOID, x)


class Compare(Array, Arith, Analytic):
    """Comparisons and choices. At a tie the derivative is shared equally."""

    def less(self, a: Data, b: Data) -> Data:
        """`a < b`."""
        return self.bind(comparison.LESS, a, b)

    def less_equal(self, a: Data, b: Data) -> Data:
        """`a <= b`."""
        return self.bind(comparison.LESS_EQUAL, a, b)

    def greater(self, a: Data, b: Data) -> Data:
        """`a > b`."""
        return self.bind(comparison.GREATER, a, b)

    def greater_equal(self, a: Data, b: Data) -> Data:
        """`a >= b`."""
        return self.bind(comparison.GREATER_EQUAL, a, b)

    def equal(self, a: Data, b: Data) -> Data:
        """`a == b`."""
        return self.bind(comparison.EQUAL, a, b)

    def not_equal(self, a: Data, b: Data) -> Data:
        """`a != b`."""
        return self.bind(comparison.NOT_EQUAL, a, b)

    def logical_and(self, a: Data, b: Data) -> Data:
        """Whether both hold."""
        return self.bind(comparison.LOGICAL_AND, a, b)

    def logical_or(self, a: Data, b: Data) -> Data:
        """Whether either holds."""
        return self.bind(comparison.LOGICAL_OR, a, b)

    def logical_not(self, x: Data) -> Data:
        """Whether `x` is false."""
        return self.bind(comparison.LOGICAL_NOT, x)

    def where(self, condition: Data, a: Data, b: Data) -> Data:
        """`a` where `condition` holds, else `b`."""
        return self.bind(comparison.WHERE, condition, a, b)

    def maximum(self, a: Data, b: Data) -> Data:
        """The larger of each pair."""
        return self.bind(comparison.MAXIMUM, a, b)

    def minimum(self, a: Data, b: Data) -> Data:
        """The smaller of each pair."""
        return self.bind(comparison.MINIMUM, a, b)

    def relu(self, x: Data) -> Data:
        """`maximum(x, 0)`, with slope 0 at 0."""
        return self.bind(comparison.RELU, x)

    def sign(self, x: Data) -> Data:
        """-1, 0 or 1; for a complex number, its direction."""
        if dtype_of(x).kind == "c":
            return self.chain_divide(x, self.abs(x))
        return self.bind(comparison.SIGN, x)

    def abs(self, x: Data) -> Data:
        """The absolute value, with slope 0 at 0."""

        def square(x: Data) -> Data:
            if dtype_of(x).kind == "c":
                return self.add(self.square(self.real(x)), self.square(self.imag(x)))
            return self.square(x)

        return mark_as_root(self.bind(comparison.ABS, x), x, "abs", square)

    def select_argmax(self, a: Data, b: Data, x: Data, y: Data) -> Data:
        """`x` where `a >= b`, else `y`."""
        return self.where(self.greater_equal(a, b), x, y)

    def max_as(self, v: Data, shape: Shape) -> Data:
        """The maxima over the axes where `shape` has 1."""
        return self.reshape(self.max(v, _unit_axes("max_as", v, shape), keepdims=True), shape)

    def argmax_as(self, v: Data, shape: Shape) -> Data:
        """1 at each maximum over the axes where `shape` has 1, ties included, and 0 elsewhere."""
        top = self.max(v, _unit_axes("argmax_as", v, shape), keepdims=True)
        return self.astype(self.equal(v, top), dtype_of(v))

    def softmax_as(self, v: Data, shape: Shape) -> Data:
        """The softmax over the axes where `shape` has 1."""
        axes = _unit_axes("softmax_as", v, shape)
        top = self.stop_gradient(self.max(v, axes, keepdims=True))
        weights = self.exp(self.subtract(v, top))
        return self.divide(weights, self.sum(weights, axes, keepdims=True))


class Matrix(Array):
    """Matrix products, over the last two axes."""

    def matmul(self, a: Data, b: Data) -> Data:
        """`a @ b`."""
        return self.bind(products.MATMUL, a, b)

    def chain_matmul(self, a: Data, b: Data) -> Data:
        """`a @ b` for derivative rules: zero times anything is zero."""
        return self.bind(products.CHAIN_MATMUL, a, b)

    def matrix_transpose(self, x: Data) -> Data:
        """`x` with its last two axes swapped."""
        if len(shape_of(x)) < 2:
            raise self._misfit("matrix_transpose needs at least two axes", x)
        return self.moveaxis(x, -1, -2)


class Algebra(Linked, Compare, Matrix):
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


def _unit_axes(name: str, v: Data, shape: Shape) -> tuple[int, ...]:
    source = shape_of(v)
    if len(shape) > len(source):
        raise ShapeError(f"{name} cannot reduce {len(source)} axes to {len(shape)}")
    target = (1,) * (len(source) - len(shape)) + tuple(shape)
    for n, wanted in zip(source, target):
        if wanted != 1:
            unify(n, wanted, f"{name} needs each size kept or 1, but {{a}} is not {{b}}")
    return tuple(axis for axis, n in enumerate(target) if n == 1)
