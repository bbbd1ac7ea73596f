"""Computes a SymPy expression with NumPy's functions, which reach whichever algebra is present."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np
import sympy as sp
from sympy.concrete.expr_with_limits import ExprWithLimits
from sympy.core.function import AppliedUndef
from sympy.matrices.expressions.applyfunc import ElementwiseApplyFunction

from algrad import numpy as anp
from algrad.algebra.arraytype import Data, dtype_of, shape_of
from algrad.errors import UnsupportedError
from algrad.scipy import special
from algrad.symbolic.let import Let, MatrixLet, NamedMatrix
from algrad.symbolic.numbers import Expr


def _folding(function: Callable[[Data, Data], Data]) -> Callable[..., Data]:
    return lambda *xs: reduce(function, xs)


def _by_matrix_product(*factors: Data) -> Data:
    matrices = [x for x in factors if shape_of(x)]
    scalars = [x for x in factors if not shape_of(x)]
    return reduce(
        operator.mul, [*scalars, np.linalg.multi_dot(matrices) if matrices[1:] else matrices[0]]
    )


_SAME_NAME = "exp log sin cos tan sinh cosh tanh sign conjugate"
_INVERTIBLE = "sin cos tan tan2 sinh cosh tanh"
_SPECIAL = "erf erfc erfinv erfcinv gamma beta"

# The function of the arguments' values, by the name of the SymPy class or of one of its bases.
_FUNCTIONS: dict[str, Callable[..., Data]] = {
    **{name: getattr(np, name) for name in _SAME_NAME.split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in _INVERTIBLE.split()},
    **{name: getattr(special, name) for name in _SPECIAL.split()},
    "cot": lambda x: 1 / np.tan(x),
    "sec": lambda x: 1 / np.cos(x),
    "csc": lambda x: 1 / np.sin(x),
    "coth": lambda x: 1 / np.tanh(x),
    "sech": lambda x: 1 / np.cosh(x),
    "csch": lambda x: 1 / np.sinh(x),
    "acot": lambda x: np.arctan(1 / x),
    "sinc": lambda x: np.sinc(x / np.pi),
    "loggamma": special.gammaln,
    "polygamma": special.polygamma,
    "zeta": lambda s, q=1: special.zeta(s, q),
    "factorial": lambda x: special.gamma(x + 1),
    "besselj": special.jv,
    "bessely": special.yv,
    "besseli": special.iv,
    "besselk": special.kv,
    "Ei": special.expi,
    "elliptic_k": special.ellipk,
    "Abs": abs,
    "re": np.real,
    "im": np.imag,
    "arg": np.angle,
    "ceiling": np.ceil,
    "Mod": operator.mod,
    "Max": _folding(np.maximum),
    "Min": _folding(np.minimum),
    "Heaviside": np.heaviside,
    "KroneckerDelta": lambda i, j: np.where(i == j, 1.0, 0.0),
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "And": _folding(np.logical_and),
    "Or": _folding(np.logical_or),
    "Xor": _folding(np.logical_xor),
    "Not": np.logical_not,
    "ITE": np.where,
    "Choice": lambda z, below, at, above: np.where(z < 0, below, np.where(z > 0, above, at)),
    "Add": _folding(operator.add),
    "MatMul": _by_matrix_product,
    "HadamardProduct": _folding(operator.mul),
    "HadamardPower": lambda x, p: x ** (1.0 * p),
    "KroneckerProduct": _folding(np.kron),
    "Inverse": lambda a, _: np.linalg.inv(a),
    "MatPow": np.linalg.matrix_power,
    "Transpose": np.transpose,
    "Adjoint": lambda a: np.conj(a).T,
    "Trace": np.trace,
    "Determinant": np.linalg.det,
    "DiagMatrix": np.diagflat,
    "DiagonalOf": lambda a: np.diagonal(a)[:, None],
    "Mean": np.mean,
    "Variance": np.var,
    "Norm": lambda x, p: np.linalg.vector_norm(x, ord=p),
    "Softmax": special.softmax,
    "OneHot": lambda labels, k: np.where(labels == anp.arange(k), 1.0, 0.0),
    "Tril": np.tril,
    "Triu": np.triu,
    "Cholesky": np.linalg.cholesky,
    "Eigenvalues": lambda a: np.linalg.eigvalsh(a)[:, None],
    "Eigenvectors": lambda a: np.linalg.eigh(a)[1],
    "SingularValues": lambda a: np.linalg.svdvals(a)[:, None],
    "LeftVectors": lambda a: np.linalg.svd(a, full_matrices=False)[0],
    "RightVectors": lambda a: np.linalg.svd(a, full_matrices=False)[2].T,
    "Identity": anp.eye,
    "ZeroMatrix": lambda *shape: anp.zeros(shape),
    "OneMatrix": lambda *shape: anp.ones(shape),
    "MatrixElement": lambda a, i, j: a[i, j],
    "MatrixSlice": lambda a, rows, columns: a[slice(*rows), slice(*columns)],
    "Indexed": lambda a, *at: a[at],
    "Tuple": lambda *items: items,
    "Idx": lambda label, *_: label,
}
_REDUCTIONS: dict[str, Callable[..., Data]] = {
    "Sum": np.sum,
    "Product": np.prod,
    "Minimum": np.min,
    "Maximum": np.max,
}
_WORK_IT_OUT = "Have SymPy work it out first, with doit or rewrite."
_LIST_IT = "If it is a coordinate or a velocity, list it among the symbols."


class Reader:
    """Evaluates expressions, given the inputs by name in `named`.

    A sum is vectorised: its index becomes an array with an axis of its own.
    """

    def __init__(self, named: dict[str, Data], root: Reader | None = None) -> None:
        self._named, self._root = named, root or self
        self._known: dict[Expr, Data] = {}
        self._bound: dict[Expr, Data] = {}
        self._axes = 0

    def read(self, x: Expr) -> Data:
        x = sp.sympify(x, strict=True)
        if x in self._bound:
            return self._bound[x]
        if self is not self._root and self._bound.keys().isdisjoint(x.free_symbols):
            return self._root.read(x)
        if x not in self._known:
            if self._axes and getattr(x, "is_Matrix", False):
                raise _unsupported(x, "a matrix that depends on the index of a sum")
            self._known[x] = self._compute(x)
        return self._known[x]

    def _compute(self, x: Expr) -> Data:
        if isinstance(x, sp.Symbol | sp.MatrixSymbol | sp.IndexedBase):
            return self._named[x.name]
        if x in (sp.true, sp.false):
            return bool(x)
        if x is sp.zoo:
            return np.nan
        if x.is_Atom and getattr(x, "is_number", False):
            return int(x) if x.is_Integer else complex(x) if x is sp.I else float(x)
        if isinstance(x, AppliedUndef):
            raise _unsupported(x, "an undefined function", _LIST_IT)
        if x.is_Function and any(a.is_Matrix for a in x.args):
            raise _unsupported(x, "a function of a whole matrix")
        for kind in type(x).__mro__:
            if special_form := getattr(self, f"_{kind.__name__}", None):
                return special_form(x)
            if function := _FUNCTIONS.get(kind.__name__):
                return function(*map(self.read, x.args))
        raise _unsupported(x, type(x).__name__)

    def _with(self, values: dict[Expr, Data], axes: int = 0) -> Reader:
        inner = Reader(self._named, self._root)
        inner._bound, inner._axes = self._bound | values, self._axes + axes
        return inner

    def _over(self, body: Expr, limits: Sequence[Sequence[Expr]]) -> Data:
        """The body for each value of the indices, which take new axes in front."""
        grids = {}
        for place, (i, first, last) in enumerate(reversed(limits), self._axes):
            if not self._bound.keys().isdisjoint(sp.Tuple(first, last).free_symbols):
                raise _unsupported(body, "a sum whose limits depend on another index")
            n = self.read(last - first + 1)
            grids[i] = anp.reshape(anp.arange(n), (n, *[1] * place)) + self.read(first)
        y = self._with(grids, len(limits)).read(body)
        shape = shape_of(reduce(operator.add, grids.values()))
        own = (1,) * (len(shape) - len(shape_of(y))) + shape_of(y)
        full = (*shape[: len(limits)], *own[len(limits) :])
        return y if shape_of(y) == full else y + anp.zeros(full, dtype_of(y))

    # Each method below reads the SymPy class of its name, whose arguments are not simply values.

    def _Mul(self, x: Expr) -> Data:
        above, below = (sp.Mul.make_args(part) for part in sp.fraction(x, exact=True))
        y = reduce(operator.mul, map(self.read, above))
        return y if below == (1,) else y / reduce(operator.mul, map(self.read, below))

    def _Pow(self, x: Expr) -> Data:
        if x.exp.is_negative:
            return 1 / self.read(x.base**-x.exp)
        base = self.read(x.base)
        return np.sqrt(base) if x.exp is sp.S.Half else base ** self.read(x.exp)

    def _floor(self, x: Expr) -> Data:
        above, below = map(self.read, x.args[0].as_numer_denom())
        return above // below

    def _Piecewise(self, x: Expr) -> Data:
        y: Data = np.nan
        for value, condition in reversed(x.args):
            y = (
                self.read(value)
                if condition is sp.true
                else np.where(self.read(condition), self.read(value), y)
            )
        return y

    def _ExprWithLimits(self, x: ExprWithLimits) -> Data:
        if (combine := _REDUCTIONS.get(type(x).__name__)) is None:
            raise _unsupported(x, type(x).__name__)
        *inner, outer = x.limits
        return combine(self._over(x.func(x.function, *inner) if inner else x.function, [outer]), 0)

    def _FunctionMatrix(self, x: Expr) -> Data:
        return self._over(x.lamda.expr, [(i, 0, n - 1) for i, n in zip(x.lamda.variables, x.shape)])

    def _ArrayComprehension(self, x: Expr) -> Data:
        return self._over(x.function, x.limits)

    def _ElementwiseApplyFunction(self, x: ElementwiseApplyFunction) -> Data:
        matrix = self.read(x.expr)
        y = self._with({x.function.variables[0]: matrix}).read(x.function.expr)
        return y if shape_of(y) else y + np.zeros_like(matrix)

    def _MatrixBase(self, x: Expr) -> Data:
        entries = [1.0 * self.read(entry) for entry in sp.flatten(x.tolist())]
        return np.reshape(np.stack(entries), x.shape)

    _NDimArray = _MatrixBase

    def _BlockMatrix(self, x: Expr) -> Data:
        return np.block([[self.read(block) for block in row] for row in x.blocks.tolist()])

    def _Derivative(self, x: Expr) -> Data:
        if (derivative := x.doit()).has(sp.Derivative):
            raise _unsupported(x, "a derivative that SymPy cannot work out", _LIST_IT)
        return self.read(derivative)

    def _Let(self, x: Let | MatrixLet) -> Data:
        inner = Reader(dict(self._named))
        for name, value in x.definitions.items():
            inner._named[name.name] = inner.read(value)
        return inner.read(x.result)

    _MatrixLet = _Let

    def _NamedMatrix(self, x: NamedMatrix) -> Data:
        return self._named[x.name]


def _unsupported(x: Expr, what: str, advice: str = _WORK_IT_OUT) -> UnsupportedError:
    return UnsupportedError(f"from_sympy cannot compute {what}, as in {str(x)[:80]}", advice)
