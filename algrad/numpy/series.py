"""`numpy.polynomial`, whose `polyval`, `chebval` and the like accept tracked coefficients."""

from __future__ import annotations

from functools import wraps
from types import ModuleType

import numpy as np

from algrad.algebra import hooks
from algrad.algebra.arraytype import Data
from algrad.algebra.tables import is_table
from algrad.numpy.layout import atleast_1d, moveaxis
from algrad.numpy.operands import inexact, weak_operand
from algrad.numpy.registry import Function, involves_algrad

_PREFIXES = {
    "polynomial": "poly",
    "chebyshev": "cheb",
    "legendre": "leg",
    "laguerre": "lag",
    "hermite": "herm",
    "hermite_e": "herme",
}


def _evaluator(original: Function) -> Function:
    """Evaluate the basis by NumPy's recurrence, which takes a tracked `x`, then weight it."""

    @wraps(original)
    def evaluate(x: Data, c: Data, tensor: bool = True) -> Data:
        if not involves_algrad([x, c]):
            return original(x, c, tensor)
        if is_table(x) and np.ndim(c) < 2:  # NumPy uses only operators on x, which keep its labels
            return hooks.relabelled(x, evaluate(hooks.unlabelled(x), c))
        x, c = weak_operand(x), inexact(atleast_1d(c))
        units = np.eye(len(c), dtype=np.finfo(c.dtype).dtype)
        basis = original(x, units.reshape(units.shape + (1,) * np.ndim(x)), False)
        if tensor:
            return np.tensordot(c, basis, (0, 0))[()]
        return np.sum(moveaxis(c, 0, -1) * moveaxis(basis, 0, -1), -1)

    return evaluate


def _patched_copy(module: ModuleType, changes: dict[str, Data]) -> ModuleType:
    copy = ModuleType(module.__name__)
    vars(copy).update(vars(module) | changes)
    return copy


def _family(name: str, prefix: str) -> ModuleType:
    module, function = getattr(np.polynomial, name), f"{prefix}val"
    return _patched_copy(module, {function: _evaluator(getattr(module, function))})


polynomial = _patched_copy(np.polynomial, {name: _family(name, p) for name, p in _PREFIXES.items()})
