"""SciPy's ways to solve a linear system, on plain arrays: SuperLU and the Krylov methods."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

import numpy as np
import scipy.sparse.linalg

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Args
from algrad.errors import user_location
from algrad.solvers.sparse.operators import Operator, ScipyArgument, SparseOperator, for_scipy
from algrad.solvers.sparse.pattern import frozen


class SolveMethod:
    """Solves systems with `operator`, whose arrays come first among those that it is given."""

    operator: Operator
    is_exact = True  # whether it solves the system of `operator`, and not one near it

    def solve(self, arrays: Args, b: Data, transposed: bool, chain: bool) -> tuple[Data, Data]:
        """The solution for each column of `b`, and a status for each, which is 0 for success.

        `chain` is true in a derivative rule, where a failure is reported by the status alone.
        """
        raise NotImplementedError


@dataclass
class Factors:
    entries: Data
    lu: Data  # SciPy's SuperLU, or None if the matrix is singular


# A loop that solves with one matrix many times keeps one factorisation for its backward pass.
_IN_USE: WeakValueDictionary[object, Factors] = WeakValueDictionary()


@dataclass(eq=False)
class Direct(SolveMethod):
    """An LU factorisation, which is kept for the solves of the derivative rules.

    With `keeps`, it also serves the user's later solves. `on_singular` raises or warns.
    """

    operator: SparseOperator
    on_singular: Callable[[], None] = lambda: None
    options: Mapping[str, Data] = field(default_factory=dict)
    keeps: bool = True
    is_exact: bool = True
    _factors: Factors | None = field(default=None, init=False)

    def factors(self, entries: Data) -> Data:
        """SciPy's SuperLU for these entries, or None."""
        entries = frozen(entries, entries.dtype)
        key = self.operator.pattern, id(entries), self.is_exact, repr(self.options)
        if (found := _IN_USE.get(key)) is None:
            _IN_USE[key] = found = Factors(entries, self._factorised(entries))
        self._factors = found
        return found.lu

    def _factorised(self, entries: Data) -> Data:
        factorise = scipy.sparse.linalg.splu if self.is_exact else scipy.sparse.linalg.spilu
        try:
            return factorise(self.operator.for_scipy([entries]), **self.options)
        except RuntimeError as error:
            if "singular" in str(error):
                return None
            raise

    def solve(self, arrays: Args, b: Data, transposed: bool, chain: bool) -> tuple[Data, Data]:
        if not (chain or self.keeps):
            self._factors = None  # those of the last call are freed before new ones are made
        lu = self.factors(arrays[0])
        if lu is None:
            if not chain:
                self.on_singular()
            return np.full_like(b, np.nan), np.ones(b.shape[1], np.int64)
        return lu.solve(b, "T" if transposed else "N"), np.zeros(b.shape[1], np.int64)


# Of a solver's keywords, those that choose its algorithm and say nothing of one right-hand side.
_REUSED = "M", "restart", "inner_m", "outer_k", "m", "k", "truncate"


@dataclass(eq=False)
class Krylov(SolveMethod):
    """`function` is `cg` or one of its kin. `arguments` are its keywords made of arrays."""

    operator: Operator
    function: Callable[..., Data]
    options: Mapping[str, Data]
    arguments: Mapping[str, ScipyArgument] = field(default_factory=dict)
    warns: bool = True

    def solve(self, arrays: Args, b: Data, transposed: bool, chain: bool) -> tuple[Data, Data]:
        made = for_scipy({"A": self.operator, **self.arguments}, arrays, transposed)
        matrix, options = made.pop("A"), {**self.options, **made}
        if chain:
            found = [self._for_rule(matrix, column, options) for column in b.T]
        else:
            found = [self.function(matrix, column.copy(), **options) for column in b.T]
        x = np.array([column for column, _ in found], b.dtype).reshape(b.T.shape).T
        return x, np.array([status for _, status in found], np.int64)

    def _for_rule(self, matrix: Data, b: Data, given: Mapping[str, Data]) -> tuple[Data, int]:
        """A tangent has a scale of its own, so only a relative tolerance means anything for it."""
        scale = np.max(np.abs(b))
        if not np.isfinite(scale):
            return b, 1
        options = {name: given[name] for name in _REUSED if name in given}
        if "rtol" in given:
            options["rtol"] = given["rtol"] or max(1e-10, 100 * np.finfo(b.dtype).eps)
        x, status = self.function(matrix, b / scale, **options)
        if status and self.warns:
            message = f"{self.function.__name__} did not converge for a derivative, which is NaN"
            warn_at_user(message, RuntimeWarning)
        return x * scale, status


def warn_at_user(message: str, category: type[Warning]) -> None:
    """Issue a warning from the user's line, once for each line."""
    at = user_location()
    filename, line = (at.filename, at.lineno) if at else (__file__, 0)
    warnings.warn_explicit(
        message, category, filename, line, registry=_WARNED.setdefault(filename, {})
    )


_WARNED: dict[str, Data] = {}
