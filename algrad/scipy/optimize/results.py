"""SciPy's result objects as trees, so that a transform can return one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import scipy.optimize

from algrad.algebra import trees
from algrad.algebra.arraytype import Data, is_inexact, shape_of
from algrad.algebra.dispatch import is_value
from algrad.solvers.slopes import nan_slope, with_slope_of


class OptimizeResult(scipy.optimize.OptimizeResult):  # type: ignore[misc]
    """SciPy's result, some of whose fields may be values."""

    def __getattr__(self, name: str) -> Data:
        if name in self:
            return self[name]
        raise AttributeError(
            f"this result has no {name}. Under jit and vmap it has only fields whose shapes are "
            f"known in advance. It has: {', '.join(self)}"
        )


class RootResults(scipy.optimize.RootResults):  # type: ignore[misc]
    """SciPy's result for a scalar root, some of whose fields may be values."""

    def __init__(self, fields: Iterable[tuple[str, Data]] = ()) -> None:
        self.update(fields)


def _unflatten(kind: type, names: tuple[str, ...], fields: Iterable[Data]) -> Data:
    return kind(zip(names, fields))


for _kind in OptimizeResult, RootResults:
    trees.register_node(_kind, lambda x: (list(x.values()), tuple(x)), partial(_unflatten, _kind))


class _InverseHessian(scipy.optimize.LbfgsInvHessProduct):  # type: ignore[misc]
    """L-BFGS's estimate, whose products have the derivative of `unknown`."""

    def __init__(self, estimate: Data, unknown: Data) -> None:
        super().__init__(estimate.sk, estimate.yk)
        self._estimate, self._unknown = estimate, unknown

    def todense(self) -> Data:
        return self._estimate.todense() + self._unknown

    def dot(self, x: Data) -> Data:
        return self.todense() @ x

    matvec = matmat = __matmul__ = __mul__ = __call__ = dot


def with_derivatives(
    fields: Mapping[str, Data], x: Data, **formulas: Callable[[Data], Data]
) -> dict[str, Data]:
    """The fields, with `x` as the solution, and some others with the derivatives of `formulas(x)`.

    Any other floating array is a by-product of the iterations, such as BFGS's inverse Hessian. It
    moves with the parameters in a way that no formula gives, so its derivative is NaN.
    """
    unknown = nan_slope(x) if is_value(x) else None

    def by_product(y: Data) -> Data:
        is_array = trees.is_numeric(y) and is_inexact(y) and shape_of(y)
        return with_slope_of(y, unknown) if is_array else y

    def field(name: str, y: Data) -> Data:
        if name in formulas and trees.is_numeric(y):
            return with_slope_of(y, formulas[name](x))
        if isinstance(y, scipy.optimize.LbfgsInvHessProduct) and is_value(x):
            return _InverseHessian(y, unknown)
        return x if name == "x" else trees.tree_map(by_product, trees.with_sparse_nodes(y))

    return {name: field(name, y) for name, y in fields.items()}
