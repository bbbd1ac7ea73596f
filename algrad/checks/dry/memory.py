"""The memory of a dry run.

Each value holds a token, which Python frees when it would free the real buffer. So the ledger sees
just what the model and the backward pass keep alive.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from algrad.algebra.arraytype import ArrayType
from algrad.shapes.limits import MAX_BITS, check_limit
from algrad.shapes.quantities import Scalar
from algrad.shapes.sizes import Dim, Size, evaluate, names_of, terms_of, total

_SAMPLES = 128


class BufferToken:
    __slots__ = ("entry", "ledger")

    def __init__(self, ledger: Ledger, entry: int) -> None:
        self.ledger, self.entry = ledger, entry

    def __del__(self) -> None:
        self.ledger.free(self)


class Ledger:
    """The allocations in order. An event is an index into `sizes`, negated for a free."""

    def __init__(self) -> None:
        self.sizes: list[Dim] = [0]
        self._numbers: dict[Dim, int] = {}
        self._entries: dict[ArrayType, int] = {}
        self._events: list[int] = [0]
        self._last = 0  # the place of the latest allocation
        self._reusable: Sequence[int] = ()
        self._temporaries: dict[int, int] | None = None  # the place of each, inside `fused`

    @contextmanager
    def fused(self) -> Iterator[None]:
        """A context whose temporaries take no memory, as in one kernel of PyTorch or JAX."""
        outer = self._temporaries
        self._temporaries = {} if outer is None else outer
        try:
            yield
        finally:
            self._temporaries = outer

    def entry(self, of: ArrayType) -> int:
        """The index in `sizes` of the bytes in such an array."""
        if of not in self._entries:
            nbytes = of.size * of.dtype.itemsize
            for number in terms_of(nbytes).values():
                check_limit(int(number).bit_length(), MAX_BITS, "bits in one number")
            self._entries[of] = self._numbers.setdefault(nbytes, len(self.sizes))
            self.sizes += [nbytes] * (self._entries[of] == len(self.sizes))
        return self._entries[of]

    def allocate(self, entry: int, over: Sequence[BufferToken | None] = ()) -> BufferToken:
        """A new buffer. It reuses one in `over` if that is freed before the next allocation."""
        self._last = len(self._events)
        self._reusable = [id(old) for old in over if old and old.entry == entry]
        self._events.append(entry)
        buffer = BufferToken(self, entry)
        if self._temporaries is not None:
            self._temporaries[id(buffer)], self._reusable = self._last, ()
        return buffer

    def free(self, buffer: BufferToken) -> None:
        if self._temporaries and id(buffer) in self._temporaries:
            self._events[self._temporaries.pop(id(buffer))] = 0
        elif id(buffer) in self._reusable:
            self._events[self._last], self._reusable = 0, ()
        else:
            self._events.append(-buffer.entry)

    def timeline(self) -> Timeline:
        return Timeline(list(self.sizes), np.array(self._events))


class Timeline:
    """The bytes that are alive at each moment of a run."""

    def __init__(self, sizes: Sequence[Dim], events: NDArray[np.int64]) -> None:
        self.sizes, self.events = sizes, events

    def mapped(self, function: Callable[[Dim], Dim]) -> Timeline:
        return Timeline(list(map(function, self.sizes)), self.events)

    def peak_at(self, point: Mapping[str, int]) -> Dim:
        """The formula for the live bytes, at the moment that is the peak for the sizes `point`."""
        return self._alive(self._highest(point))

    def peak(self) -> Dim | Largest:
        """The maximum of the formulas that are the peak at some sample of sizes up to 65,536."""
        names, rng = sorted(names_of(*self.sizes)), np.random.default_rng(0)
        powers = rng.uniform(1, 16, (_SAMPLES if names else 1, len(names)))
        wins = [self._highest(dict(zip(names, map(int, 2**row)))) for row in powers]
        moments = sorted(set(wins), key=lambda moment: (-wins.count(moment), moment))
        formulas = list(dict.fromkeys(map(self._alive, moments)))
        return formulas[0] if len(formulas) == 1 else Largest(formulas)

    def _highest(self, point: Mapping[str, int]) -> int:
        numbers = [_number(size, point) for size in self.sizes]
        nbytes = np.array(numbers, float if max(numbers).bit_length() <= MAX_BITS else object)
        signed = np.concatenate([nbytes, -nbytes[:0:-1]])
        return int(np.argmax(np.cumsum(signed[self.events])))

    def _alive(self, moment: int) -> Dim:
        past = self.events[: moment + 1]
        counts = np.bincount(abs(past), np.sign(past))
        return total([size * int(n) for size, n in zip(self.sizes, counts)])


def _number(size: Dim, point: Mapping[str, int]) -> int:
    try:
        return max(int(evaluate(size, point)), 0)
    except ZeroDivisionError:
        return 0


class Largest(Scalar):
    """The maximum of several formulas. The first is the largest at most sizes."""

    dtype = np.dtype(np.int64)
    weak = True

    def __init__(self, formulas: Sequence[Dim]) -> None:
        self.formulas = formulas

    @property
    def names(self) -> frozenset[str]:
        return names_of(*self.formulas)

    @property
    def symbols(self) -> int:
        return sum(x.symbols if isinstance(x, Size) else 1 for x in self.formulas)

    def evaluate(self, values: Mapping[str, int]) -> int:
        return max(evaluate(formula, values) for formula in self.formulas)

    def to_sympy(self) -> Any:
        import sympy

        terms = (x.to_sympy() if isinstance(x, Size) else x for x in self.formulas)
        return sympy.Max(*terms, evaluate=False)

    _sympy_ = to_sympy

    def __repr__(self) -> str:
        return f"max({', '.join(map(str, self.formulas))})"
