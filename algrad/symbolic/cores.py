"""Sees an expression as one scalar function, applied to each element of one array."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

import sympy as sp
from sympy.core.cache import cacheit

from algrad.symbolic.entries import Entry, Index, Position, indices, leading_sign, weight
from algrad.symbolic.numbers import Expr

Z = sp.Dummy("z", dummy_index=0)


@cacheit
def as_function(x: Expr) -> tuple[Expr, Expr]:
    """The innermost array `core` and the expression in `Z` that gives `x` when `Z` is the core.

    The core is None where a function takes different arrays, as in `max(a[i], b[i])`.
    """
    if isinstance(x, Entry | Index | Position):
        return x, Z
    parts = [as_function(arg) if indices(arg) else (None, arg) for arg in x.args]
    cores = {core for arg, (core, _) in zip(x.args, parts) if indices(arg)}
    if len(cores) == 1 and None not in cores:
        return cores.pop(), x.func(*(function for _, function in parts))
    if not (x.is_Add or x.is_Mul):
        return None, x
    arrays, scalars = sp.sift(x.args, lambda arg: bool(indices(arg)), binary=True)
    core, scale = x.func(*arrays), sp.S.One
    if x.is_Add:  # SymPy multiplies numbers into sums, so 2 (a - b) and b - a must be made alike
        scale, core = core.primitive()
        sign = leading_sign(core)
        scale, core = sign * scale, sign * core
    return core, x.func(scale * Z, *scalars)


def is_affine(function: Expr) -> bool:
    return not any(term.has(Z) and (term / Z).has(Z) for term in sp.Add.make_args(function))


def by_core(parts: Sequence[Expr], join: Callable[..., Expr]) -> list[Expr]:
    """Terms or factors, with those that are functions of one array joined."""
    groups = defaultdict(list)
    for part in parts:
        core = as_function(part)[0] if indices(part) else None
        groups[part if core is None else core].append(part)
    return [join(*group) for group in groups.values()]


@cacheit
def cost(x: Expr) -> int:
    """An estimate of the length of `x` in matrix notation, where a core is written once."""
    if not indices(x) or isinstance(x, Entry | Position):
        return weight(x)
    core, function = as_function(x)
    if core is not None and not is_affine(function):
        return 3 + weight(function) + cost(core)
    if not (x.is_Add or x.is_Mul):
        return weight(x)
    groups = by_core(x.args, x.func)
    beyond_matrices = x.is_Add and len(indices(x)) > 2
    return (20 if beyond_matrices else 1) + sum(map(cost, groups if len(groups) > 1 else x.args))
