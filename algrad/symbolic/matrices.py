"""Sums, products and transposes of SymPy matrices, tidied as one would by hand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count

import sympy as sp
from sympy.core.cache import cacheit

from algrad.symbolic import array_functions, matrix_classes
from algrad.symbolic.let import SymmetricMatrix
from algrad.symbolic.measure import marks
from algrad.symbolic.numbers import Expr
from algrad.symbolic.printing.layout import count_free, is_name
from algrad.symbolic.scalar_functions import Z


def split_scalar(x: Expr) -> tuple[Expr, list[Expr]]:
    """The scalar coefficient and the matrices of a product."""
    args = x.args if isinstance(x, sp.MatMul) else (x,)
    return sp.Mul(*(a for a in args if not a.is_Matrix)), [a for a in args if a.is_Matrix]


def product(*factors: Expr) -> Expr:
    scale, chain = sp.S.One, []
    for factor in map(sp.sympify, factors):
        coefficient, matrices = split_scalar(factor)
        scale *= coefficient
        chain += matrices
    kept: list[Expr] = []
    for matrix in chain:
        kept += [] if isinstance(matrix, sp.Identity) else [matrix]
        for n in 2, 3:
            if len(kept) >= n and (short := _multiplied(*kept[-n:])) is not None:
                coefficient, kept[-n:] = split_scalar(product(*short)) if short else (1, [])
                scale *= coefficient
    if len(kept) == 2 and all(isinstance(x, sp.OneMatrix) for x in kept) and kept[0].cols == 1:
        kept = [matrix_classes.OneMatrix(kept[0].rows, kept[1].cols)]
    if scale == 0:
        return sp.ZeroMatrix(chain[0].rows, chain[-1].cols)
    kept = kept or [matrix_classes.Identity(chain[0].rows)]
    if scale.could_extract_minus_sign():
        for k, matrix in enumerate(kept):
            is_paired = transpose(matrix) in kept[:k] + kept[k + 1 :]  # as in (x - m) (x - m).T
            if not is_paired and (opposite := _opposite(matrix)) is not None:
                scale, kept[k] = -scale, opposite
                break
    return _scaled(scale, kept)


def _scaled(scale: Expr, chain: Sequence[Expr]) -> Expr:
    if scale == 1:
        return chain[0] if len(chain) == 1 else matrix_classes.MatMul(*chain)
    return matrix_classes.MatMul(scale, *chain)


def with_plain_classes(x: Expr) -> Expr:
    """The simplest sums and products in SymPy's own classes, so that they equal what one types."""
    if not isinstance(x, sp.MatMul | sp.MatAdd):
        return x
    args = [*map(with_plain_classes, x.args)]
    if isinstance(x, sp.MatAdd):
        is_plain = all(_is_plain(*split_scalar(term)) for term in args)
        return (sp.MatAdd if is_plain else x.func)(*sorted(args, key=sp.default_sort_key))
    scale, chain = split_scalar(x)
    is_plain = _is_plain(scale, chain) or (scale.is_Integer and scale > 0)
    return (sp.MatMul if is_plain else x.func)(*args)


def _is_plain(scale: Expr, chain: Sequence[Expr]) -> bool:
    """Whether SymPy's own classes will print the term well."""
    symbols = [x.arg if isinstance(x, sp.Transpose) else x for x in chain]
    return bool(scale.is_Integer) and all(isinstance(x, sp.MatrixSymbol) for x in symbols)


def _opposite(x: Expr) -> Expr:
    """`-x` without a minus sign in front, or None: `b - a` for `a - b`."""
    if isinstance(x, sp.MatAdd) and any(map(_is_negative, x.args)):
        return _sum([_scaled(-scale, chain) for scale, chain in map(split_scalar, x.args)])
    if isinstance(x, sp.HadamardProduct | sp.MatMul | sp.DiagMatrix | sp.Transpose):
        for k, part in enumerate(x.args):
            if (opposite := _opposite(part)) is not None:
                return x.func(*x.args[:k], opposite, *x.args[k + 1 :])
    return None


def _multiplied(*chain: Expr) -> list[Expr] | None:
    """A shorter chain with the same product, by an inverse or a factorisation, or None."""
    first, *middle, last = chain
    if not middle and _are_inverses(first, last):
        return []
    left, right = (x.arg if isinstance(x, sp.Transpose) else x for x in (first, last))
    sides = isinstance(first, sp.Transpose), isinstance(last, sp.Transpose)
    if not middle and left == right:
        if type(left) is array_functions.Cholesky and sides == (False, True):
            return [left.args[0]]
        if isinstance(left, sp.Inverse) and type(left.arg) is array_functions.Cholesky:
            return [inverse(left.arg.args[0])] if sides == (True, False) else None
        if isinstance(left, array_functions.SpectralFactor) and left != left.factors[1]:
            is_square = left.rows == left.cols
            return [] if sides == (True, False) or (is_square and sides == (False, True)) else None
    if middle and isinstance(left, array_functions.SpectralFactor) and sides == (False, True):
        u, values, v = left.factors
        if (left, *middle, right) == (u, diagonal(values), v):
            return [left.args[0]]
        if (left, *middle, right) == (u, diagonal(power(values, -1)), u) and u == v:
            return [inverse(left.args[0])]
    return None


def _are_inverses(a: Expr, b: Expr) -> bool:
    if isinstance(a, sp.Transpose) and isinstance(b, sp.Transpose):
        a, b = a.arg, b.arg
    return any(isinstance(x, sp.Inverse) and x.arg == y for x, y in ((a, b), (b, a)))


def _is_negative(term: Expr) -> bool:
    return bool(split_scalar(term)[0].could_extract_minus_sign())


def _sum(terms: Sequence[Expr]) -> Expr:
    if len(terms) == 1:
        return terms[0]
    return matrix_classes.MatAdd(*sorted(terms, key=sp.default_sort_key))


def total(*terms: Expr) -> Expr:
    """A sum, with the factors that its terms share on the left or on the right taken out."""
    scales: dict[tuple[Expr, ...], Expr] = defaultdict(lambda: sp.S.Zero)
    for term in terms:
        for part in term.args if isinstance(term, sp.MatAdd) else (term,):
            scale, matrices = split_scalar(part)
            scales[tuple(matrices)] += scale
    chains = {chain: scale for chain, scale in scales.items() if scale != 0}
    if not chains:
        return sp.ZeroMatrix(*terms[0].shape)
    groups = defaultdict(list)
    for chain in chains:
        for end in (0, -1) if len(chain) > 1 else ():
            groups[end, chain[end]].append(chain)
    if groups:
        (end, shared), group = max(groups.items(), key=lambda item: (len(item[1]), item[0][0]))
        if len(group) > 1:
            rest = [c[:-1] if end else c[1:] for c in group]
            inner = total(*(product(chains.pop(c), *r) for c, r in zip(group, rest)))
            joined = product(inner, shared) if end else product(shared, inner)
            return total(joined, *(product(scale, *chain) for chain, scale in chains.items()))
    return _with_common_scale(chains)


def _with_common_scale(chains: dict[tuple[Expr, ...], Expr]) -> Expr:
    """A scalar comes out of a sum if that leaves every term bare, or makes the sum shorter."""
    scales = list(chains.values())
    sign = -1 if all(scale.could_extract_minus_sign() for scale in scales) else 1
    sizes = [-scale if scale.could_extract_minus_sign() else scale for scale in scales]

    def with_factor(common: Expr) -> Expr:
        terms = [product(sign * s / common, *chain) for chain, s in chains.items()]
        return product(sign * common, _sum(terms))

    if len(set(sizes)) == 1:
        return with_factor(sizes[0])
    # Not 1/n, though: `x - mean` is plainer than `(n x - sum) / n`.
    choices = [size for size in sizes if not (1 / size).is_integer]
    return min(map(with_factor, dict.fromkeys([sp.S.One, *choices])), key=marks)


def hadamard(*factors: Expr) -> Expr:
    scale = sp.S.One
    parts: list[Expr] = []
    for factor in factors:
        coefficient, matrices = split_scalar(factor)
        scale *= coefficient
        matrix = product(*matrices)
        parts += matrix.args if isinstance(matrix, sp.HadamardProduct) else [matrix]
    exponents: dict[Expr, Expr] = defaultdict(int)
    for part in parts:
        base, exponent = part.args if isinstance(part, sp.HadamardPower) else (part, 1)
        exponents[base] += exponent
    parts = sorted((power(*pair) for pair in exponents.items()), key=_place_in_hadamard)
    return product(scale, parts[0] if len(parts) == 1 else sp.HadamardProduct(*parts))


def _place_in_hadamard(x: Expr) -> tuple[bool, int, object]:
    return isinstance(x, sp.MatAdd), marks(x), sp.default_sort_key(x)


def power(x: Expr, exponent: Expr) -> Expr:
    """The power of each element."""
    scale, matrices = split_scalar(x)
    if exponent == 1:
        return x
    if scale != 1 and sp.sympify(exponent).is_Integer:
        return product(scale**exponent, power(product(*matrices), exponent))
    if _transposes(flipped := transpose(x)) < _transposes(x):
        return sp.Transpose(matrix_classes.HadamardPower(flipped, exponent))
    return matrix_classes.HadamardPower(x, exponent)


def elementwise(body: Expr, x: Expr, z: Expr = Z) -> Expr:
    """The function `body` of `z`, applied to each element. A transpose or a sign comes outside."""
    if _transposes(flipped := transpose(x)) < _transposes(x):
        return sp.Transpose(_applied(body, flipped, z))
    scale, (inner, *others) = split_scalar(x)
    if body == sp.exp(z) and scale.is_Integer and not others and is_applied(sp.log, inner):
        return power(inner.expr, scale)
    if _is_negative(x) and body.args == (z,):
        for sign in 1, -1:
            if body.func(-z) == sign * body:
                return product(sign, _applied(body, product(-1, x), z))
    return _applied(body, x, z)


def is_applied(function: type, x: Expr) -> bool:
    """Whether `x` is just this function of each element of some matrix."""
    is_elementwise = isinstance(x, matrix_classes.ElementwiseApplyFunction)
    return is_elementwise and x.function.expr == function(*x.function.variables)


def _applied(body: Expr, x: Expr, z: Expr) -> Expr:
    """Calling a `Lambda` replaces its variable everywhere, so an inner one must have another."""
    inner = {variable for f in body.atoms(sp.Lambda) for variable in f.variables}
    own = next(v for k in count() if (v := sp.Dummy("z", dummy_index=k)) not in inner)

    def renamed(y: Expr) -> Expr:
        if y == z or not count_free(y, z):
            return own if y == z else y
        return y.func(*map(renamed, y.args))

    return matrix_classes.ElementwiseApplyFunction(sp.Lambda(own, renamed(body)), x)


def triangle(kind: type, x: Expr, k: Expr) -> Expr:
    scale, matrices = split_scalar(x)
    return product(scale, kind(product(*matrices), k))


@cacheit
def is_symmetric(x: Expr) -> bool:
    if x.rows != x.cols:
        return False
    matrices = [arg for arg in x.args if arg.is_Matrix]
    if isinstance(x, sp.MatMul):
        return matrices == [transpose(matrix) for matrix in reversed(matrices)]
    if isinstance(x, sp.MatAdd | sp.HadamardProduct):
        return set(matrices) == set(map(transpose, matrices))
    if isinstance(x, sp.Inverse | sp.HadamardPower | matrix_classes.ElementwiseApplyFunction):
        return is_symmetric(matrices[0])
    return isinstance(x, SymmetricMatrix | sp.Identity | sp.DiagMatrix | sp.OneMatrix)


def transpose(x: Expr) -> Expr:
    if isinstance(x, sp.Transpose):
        return x.arg
    if isinstance(x, sp.MatMul):
        scale, matrices = split_scalar(x)
        return product(scale, *map(transpose, reversed(matrices)))
    if isinstance(x, sp.OneMatrix):
        return matrix_classes.OneMatrix(x.cols, x.rows)
    if is_symmetric(x):
        return x
    if isinstance(x, sp.MatAdd | sp.HadamardProduct | matrix_classes.ElementwiseApplyFunction):
        # Move it inside, if that takes away more transposes than it adds.
        inside = _transposed_inside(x)
        if _transposes(inside) <= _transposes(x):
            return inside
    return x.T if isinstance(x, sp.MatrixBase | sp.ZeroMatrix) else sp.Transpose(x)


def _transposed_inside(x: Expr) -> Expr:
    return map_parts(lambda arg: transpose(arg) if arg.is_Matrix else arg, x)


def upright(x: Expr) -> Expr:
    """`(X - 1 mu.T).T` for `X.T - mu 1.T`, so that the same sum looks the same everywhere."""
    if not isinstance(x, sp.MatAdd | sp.HadamardProduct) or 1 in x.shape:
        return x

    def transposed_matrices(y: Expr) -> int:
        parts = sp.preorder_traversal(y)
        return sum(isinstance(part, sp.Transpose) and 1 not in part.shape for part in parts)

    scale, chain = split_scalar(inside := _transposed_inside(x))
    if transposed_matrices(inside) < transposed_matrices(x) and len(chain) == 1:
        return product(scale, sp.Transpose(*chain))
    return x


def _transposes(x: Expr) -> int:
    return sum(isinstance(part, sp.Transpose) for part in sp.preorder_traversal(x))


def trace(x: Expr) -> Expr:
    """The trace, which for a 1 by 1 matrix is its entry."""
    scale, matrices = split_scalar(x)
    if isinstance(inner := product(*matrices), sp.ZeroMatrix):
        return sp.S.Zero
    coefficient, matrices = split_scalar(inner)
    inner = product(*matrices)
    return scale * coefficient * matrix_classes.Trace(min(inner, transpose(inner), key=_transposes))


def inverse(x: Expr) -> Expr:
    if isinstance(x, sp.Transpose):
        return transpose(inverse(x.arg))
    if isinstance(x, sp.Inverse):
        return x.arg
    return sp.Inverse(x) if isinstance(x, sp.MatrixSymbol) else matrix_classes.Inverse(x)


def diagonal(column: Expr) -> Expr:
    scale, matrices = split_scalar(column)
    return product(scale, matrix_classes.DiagMatrix(product(*matrices)))


_CONSTRUCTORS: dict[type, Callable[..., Expr]] = {
    sp.MatMul: product,
    sp.MatAdd: total,
    sp.HadamardProduct: hadamard,
    sp.HadamardPower: power,
    sp.Transpose: transpose,
    sp.Trace: trace,
    sp.DiagMatrix: diagonal,
    matrix_classes.ElementwiseApplyFunction: lambda f, x: elementwise(f.expr, x, *f.variables),
    array_functions.Triu: partial(triangle, array_functions.Triu),
    array_functions.Tril: partial(triangle, array_functions.Tril),
    sp.Inverse: lambda x, _: inverse(x),
}


def map_parts(function: Callable[[Expr], Expr], x: Expr) -> Expr:
    """`x` with `function` applied to each of its arguments, and tidied again."""
    if is_name(x) or not x.args:
        return x
    args = tuple(map(function, x.args))
    if args == x.args:
        return x
    found = (build for kind, build in _CONSTRUCTORS.items() if isinstance(x, kind))
    return next(found, x.func)(*args)
