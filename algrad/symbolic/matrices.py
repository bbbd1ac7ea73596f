"""Sums, products and transposes of SymPy matrices, tidied as one would by hand."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import sympy as sp

from algrad.symbolic import matrix_classes
from algrad.symbolic.numbers import Expr


def _split_scalar(x: Expr) -> tuple[Expr, list[Expr]]:
    """The scalar coefficient and the matrices of a product."""
    args = x.args if isinstance(x, sp.MatMul) else (x,)
    return sp.Mul(*(a for a in args if not a.is_Matrix)), [a for a in args if a.is_Matrix]


def product(*factors: Expr) -> Expr:
    scale, chain = sp.S.One, []
    for factor in map(sp.sympify, factors):
        coefficient, matrices = _split_scalar(factor)
        scale *= coefficient
        chain += matrices
    kept: list[Expr] = []
    for matrix in chain:
        if kept and _are_inverses(kept[-1], matrix):
            kept.pop()
        elif not isinstance(matrix, sp.Identity):
            kept.append(matrix)
    kept = kept or [matrix_classes.Identity(chain[0].rows)]
    if scale.could_extract_minus_sign():
        for k, matrix in enumerate(kept):
            is_paired = transpose(matrix) in kept  # as in (x - m) (x - m).T
            if not is_paired and (opposite := _opposite(matrix)) is not None:
                scale, kept[k] = -scale, opposite
                break
    return _scaled(scale, kept)


def _scaled(scale: Expr, chain: Sequence[Expr]) -> Expr:
    if scale == 1:
        return chain[0] if len(chain) == 1 else sp.MatMul(*chain)
    is_plain = _is_plain(scale, chain) or (scale.is_Integer and scale > 0)
    return (sp.MatMul if is_plain else matrix_classes.MatMul)(scale, *chain)


def _is_plain(scale: Expr, chain: Sequence[Expr]) -> bool:
    """Whether SymPy's own classes, which compare equal to a user's, will print the term well."""
    symbols = [x.arg if isinstance(x, sp.Transpose) else x for x in chain]
    return bool(scale.is_Integer) and all(isinstance(x, sp.MatrixSymbol) for x in symbols)


def _opposite(x: Expr) -> Expr:
    """`-x` without a minus sign in front, or None: `b - a` for `a - b`."""
    if isinstance(x, sp.MatAdd) and any(map(_is_negative, x.args)):
        return _sum([_scaled(-scale, chain) for scale, chain in map(_split_scalar, x.args)])
    if isinstance(x, sp.HadamardProduct | sp.MatMul | sp.DiagMatrix | sp.Transpose):
        for k, part in enumerate(x.args):
            if (opposite := _opposite(part)) is not None:
                return x.func(*x.args[:k], opposite, *x.args[k + 1 :])
    return None


def _are_inverses(a: Expr, b: Expr) -> bool:
    if isinstance(a, sp.Transpose) and isinstance(b, sp.Transpose):
        a, b = a.arg, b.arg
    return any(isinstance(x, sp.Inverse) and x.arg == y for x, y in ((a, b), (b, a)))


def _is_negative(term: Expr) -> bool:
    return bool(_split_scalar(term)[0].could_extract_minus_sign())


def _sum(terms: Sequence[Expr]) -> Expr:
    is_plain = all(_is_plain(*_split_scalar(term)) for term in terms)
    kind = sp.MatAdd if is_plain else matrix_classes.MatAdd
    return terms[0] if len(terms) == 1 else kind(*sorted(terms, key=sp.default_sort_key))


def total(*terms: Expr) -> Expr:
    """A sum, with the factors that its terms share on the left or on the right taken out."""
    scales: dict[tuple[Expr, ...], Expr] = defaultdict(lambda: sp.S.Zero)
    for term in terms:
        for part in term.args if isinstance(term, sp.MatAdd) else (term,):
            scale, matrices = _split_scalar(part)
            scales[tuple(matrices)] += scale
    chains = {chain: scale for chain, scale in scales.items() if scale != 0}
    if not chains:
        return sp.ZeroMatrix(*terms[0].shape)
    groups = defaultdict(list)
    for chain in chains:
        for end in (0, -1) if len(chain) > 1 else ():
            groups[end, chain[end]].append(chain)
    if groups:
        (end, shared), group = max(groups.items(), key=lambda item: len(item[1]))
        if len(group) > 1:
            rest = [c[:-1] if end else c[1:] for c in group]
            inner = total(*(product(chains.pop(c), *r) for c, r in zip(group, rest)))
            joined = product(inner, shared) if end else product(shared, inner)
            return total(joined, *(product(scale, *chain) for chain, scale in chains.items()))
    return _with_common_scale(chains)


def _with_common_scale(chains: dict[tuple[Expr, ...], Expr]) -> Expr:
    """A scalar comes out of a sum only if that leaves every term as it is, up to its sign."""
    scales = list(chains.values())
    common = scales[0] * (-1 if scales[0].could_extract_minus_sign() else 1)
    if any(scale not in (common, -common) for scale in scales):
        common = sp.S.One
    if all(scale.could_extract_minus_sign() for scale in scales):
        common = -common
    return product(common, _sum([product(s / common, *chain) for chain, s in chains.items()]))


def hadamard(*factors: Expr) -> Expr:
    scale = sp.S.One
    parts: list[Expr] = []
    for factor in factors:
        coefficient, matrices = _split_scalar(factor)
        scale *= coefficient
        matrix = product(*matrices)
        parts += matrix.args if isinstance(matrix, sp.HadamardProduct) else [matrix]
    return product(scale, parts[0] if len(parts) == 1 else sp.HadamardProduct(*parts))


def transpose(x: Expr) -> Expr:
    if isinstance(x, sp.Transpose):
        return x.arg
    if isinstance(x, sp.MatMul):
        scale, matrices = _split_scalar(x)
        return product(scale, *map(transpose, reversed(matrices)))
    if isinstance(x, sp.OneMatrix):
        return matrix_classes.OneMatrix(x.cols, x.rows)
    if isinstance(x, sp.Identity | sp.DiagMatrix):
        return x
    if isinstance(x, sp.MatAdd | sp.HadamardProduct | matrix_classes.ElementwiseApplyFunction):
        # Move it inside, if that takes away more transposes than it adds.
        inside = x.func(*(transpose(arg) if arg.is_Matrix else arg for arg in x.args))
        if _transposes(inside) <= _transposes(x):
            return inside
    return x.T if isinstance(x, sp.MatrixBase | sp.ZeroMatrix) else sp.Transpose(x)


def _transposes(x: Expr) -> int:
    return sum(isinstance(part, sp.Transpose) for part in sp.preorder_traversal(x))


def trace(x: Expr) -> Expr:
    """The trace, which for a 1 by 1 matrix is its entry."""
    scale, matrices = _split_scalar(x)
    inner = product(*matrices)
    return scale * matrix_classes.Trace(min(inner, transpose(inner), key=_transposes))


def inverse(x: Expr) -> Expr:
    if isinstance(x, sp.Transpose):
        return sp.Transpose(inverse(x.arg))
    return sp.Inverse(x) if isinstance(x, sp.MatrixSymbol) else matrix_classes.Inverse(x)


def diagonal(column: Expr) -> Expr:
    scale, matrices = _split_scalar(column)
    return product(scale, matrix_classes.DiagMatrix(product(*matrices)))
