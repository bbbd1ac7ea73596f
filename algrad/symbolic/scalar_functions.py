"""Recognises an expression as one scalar function applied to each element of one array.

Matrix notation can then write `tanh(X w)`, with the array `X w` appearing only once.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

import sympy as sp
from sympy.core.cache import cacheit

from algrad.symbolic.index_notation import (
    Entry,
    IndexSymbol,
    Position,
    indices,
    leading_sign,
    weight,
)
from algrad.symbolic.numbers import Expr

Z = sp.Dummy("z", dummy_index=0)


@cacheit
def as_function(x: Expr) -> tuple[Expr, Expr]:
    """Split `x` into its innermost array `operand` and a function of `Z`, which stands for that.

    The operand is None where a function takes different arrays, as in `max(a[i], b[i])`.
    """
    if isinstance(x, Entry | IndexSymbol | Position):
        return x, Z
    parts = [as_function(arg) if indices(arg) else (None, arg) for arg in x.args]
    operands = {operand for arg, (operand, _) in zip(x.args, parts) if indices(arg)}
    if len(operands) == 1 and None not in operands:
        return operands.pop(), x.func(*(function for _, function in parts))
    if not (x.is_Add or x.is_Mul):
        return None, x
    arrays, scalars = sp.sift(x.args, lambda arg: bool(indices(arg)), binary=True)
    operand, scale = x.func(*arrays), sp.S.One
    if x.is_Add:  # normalise, so that 2 a - 2 b and b - a have the same operand
        scale, operand = operand.primitive()
        sign = leading_sign(operand)
        scale, operand = sign * scale, sign * operand
    return operand, x.func(scale * Z, *scalars)


def is_affine(function: Expr) -> bool:
    return not any(term.has(Z) and (term / Z).has(Z) for term in sp.Add.make_args(function))


def group_by_operand(parts: Sequence[Expr], join: Callable[..., Expr]) -> list[Expr]:
    """Join the terms or factors that are functions of the same array."""
    groups = defaultdict(list)
    for part in parts:
        operand = as_function(part)[0] if indices(part) else None
        groups[part if operand is None else operand].append(part)
    return [join(*group) for group in groups.values()]


@cacheit
def cost(x: Expr) -> int:
    """An estimate of the length of `x` in matrix notation, where each operand appears once."""
    if not indices(x) or isinstance(x, Entry | Position):
        return weight(x)
    operand, function = as_function(x)
    if operand is not None and not is_affine(function):
        return 3 + weight(function) + cost(operand)
    if not (x.is_Add or x.is_Mul):
        return weight(x)
    groups = group_by_operand(x.args, x.func)
    beyond_matrices = x.is_Add and len(indices(x)) > 2
    return (20 if beyond_matrices else 1) + sum(map(cost, groups if len(groups) > 1 else x.args))
