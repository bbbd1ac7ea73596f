"""Named sizes: polynomials with integer coefficients in names, floors of quotients and minima."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from algrad.shapes.env import SHAPE_ENV
from algrad.shapes.limits import MAX_DEGREE, MAX_DEPTH, SizeLimitError, check_limit, check_symbols
from algrad.shapes.printing import as_factor, as_text
from algrad.shapes.proofs import never_negative
from algrad.shapes.quantities import Scalar


class Atom(str):
    """An indivisible factor of a monomial. It is its own text, which sorts and hashes quickly."""

    kind: str  # "name", "unknown" (a length that depends on data), "floor", "min" or "log2"
    operands: tuple[Dim, ...]  # for an unknown, just its upper bound
    lower_bound: int | None  # None if none is known
    names: frozenset[str]

    @cached_property
    def symbols(self) -> int:
        """As for a `Size`."""
        if self.kind in ("name", "unknown"):
            return 1
        return sum(x.symbols if isinstance(x, Size) else 1 for x in self.operands)

    @cached_property
    def depth(self) -> int:
        """How deeply floors and minima are nested in it."""
        if self.kind in ("name", "unknown"):
            return 0
        return 1 + max(a.depth for x in self.operands if isinstance(x, Size) for a in x.outer_atoms)

    def evaluate(self, values: Mapping[str, int]) -> int:
        if self in values or self.kind in ("name", "unknown"):
            return values[self]
        numbers = [evaluate(x, values) for x in self.operands]
        return _FUNCTIONS[self.kind](*numbers)  # type: ignore[return-value]


Monomial: TypeAlias = tuple[Atom, ...]  # sorted, with repeats for powers
Terms: TypeAlias = dict[Monomial, int]


def _atom(text: str, kind: str, operands: tuple[Dim, ...], lower_bound: int | None) -> Size:
    atom = Atom(text)
    atom.kind, atom.operands, atom.lower_bound = kind, operands, lower_bound
    atom.names = frozenset([text]) if kind in ("name", "unknown") else names_of(*operands)
    check_symbols(atom.symbols)
    check_limit(atom.depth, MAX_DEPTH, "levels of nesting")
    return Size({(atom,): 1})


def _arithmetic(name: str, exact: Callable[[Any, Any], Dim]) -> Callable[[Any, object], Any]:
    """An operator that is `exact` on integers and sizes, and otherwise gives a `Quantity`."""
    inexact = getattr(Scalar, name)

    def method(self: Size, other: object) -> object:
        if isinstance(other, (Size, int)):
            return exact(self, other)
        return exact(self, int(other)) if isinstance(other, np.integer) else inexact(self, other)

    return method


def _comparison(relation: str, sign: int, strict: bool) -> Callable[[Any, object], Any]:
    """A comparison operator that tries a proof first, and then asks the `ShapeEnv`."""

    def method(self: Size, other: object) -> object:
        if isinstance(other, (float, np.floating)):
            if not math.isfinite(other):
                return sign * other > 0
            other = math.ceil(other) if (sign > 0) == strict else math.floor(other)
        if not isinstance(other, (Size, int, np.integer)):
            return NotImplemented
        bound = other if isinstance(other, Size) else int(other)
        margin = sign * (bound - self) - strict
        if proves(margin) or proves(-1 - margin):
            return proves(margin)
        return SHAPE_ENV.get().decide(self, relation, bound)

    return method


class Size(Scalar):
    """An integer that depends on names, each of which stands for any integer from 1 up.

    >>> h = Size.named("h")
    >>> (h - 2 + 1) // 2, 4 * h // 2, h - h
    ((h-1)//2, 2*h, 0)
    """

    __slots__ = ("_hash", "_outer_atoms", "terms")
    dtype = np.dtype(np.int64)
    weak = True

    def __init__(self, terms: Terms) -> None:
        self.terms, self._hash = terms, 0
        self._outer_atoms: tuple[Atom, ...] = ()

    @staticmethod
    def named(name: str) -> Size:
        """The size that is just `name`."""
        return _atom(name, "name", (), 1)

    @staticmethod
    def unknown(name: str, at_most: Dim) -> Size:
        """A length from 0 to `at_most` that depends on data."""
        return _atom(name, "unknown", (at_most,), 0)

    @property
    def names(self) -> frozenset[str]:
        return frozenset().union(*(atom.names for atom in self.outer_atoms))

    @property
    def symbols(self) -> int:
        return sum(sum(atom.symbols for atom in term) or 1 for term in self.terms)

    @property
    def outer_atoms(self) -> tuple[Atom, ...]:
        """The distinct factors of its terms."""
        if not self._outer_atoms:
            self._outer_atoms = tuple(dict.fromkeys(atom for term in self.terms for atom in term))
        return self._outer_atoms

    def atoms(self) -> Iterator[Atom]:
        """Every atom in it, at any depth."""
        for atom in self.outer_atoms:
            yield atom
            if atom.kind != "unknown":
                yield from (a for x in atom.operands if isinstance(x, Size) for a in x.atoms())

    def evaluate(self, values: Mapping[str, int]) -> int:
        known = {atom: atom.evaluate(values) for atom in self.outer_atoms}
        total = 0
        for term, product in self.terms.items():
            for atom in term:
                product *= known[atom]
            total += product
        return total

    def substitute(self, mapping: Mapping[str, Dim]) -> Dim:
        """The size with some names replaced by integers or other sizes."""

        def replace(atom: Atom) -> Dim:
            if atom in mapping:
                return mapping[atom]
            if atom.kind in ("name", "unknown"):
                return Size({(atom,): 1})
            return _FUNCTIONS[atom.kind](*(substitute(x, mapping) for x in atom.operands))

        return total([math.prod(map(replace, term), start=c) for term, c in self.terms.items()])

    def to_sympy(self) -> Any:
        import sympy

        def convert(atom: Atom) -> Any:
            if atom.kind == "name":
                return sympy.Symbol(str(atom), integer=True, positive=True)
            if atom.kind == "unknown":
                return sympy.Symbol(str(atom), integer=True, nonnegative=True)
            xs = [x.to_sympy() if isinstance(x, Size) else sympy.S(x) for x in atom.operands]
            if atom.kind == "log2":
                return sympy.ceiling(sympy.log(xs[0], 2))
            return sympy.floor(xs[0] / xs[1]) if atom.kind == "floor" else sympy.Min(*xs)

        return sympy.Add(*(sympy.Mul(c, *map(convert, term)) for term, c in self.terms.items()))

    _sympy_ = to_sympy  # the hook of `sympify`

    def split(self, atom: Atom) -> tuple[Dim, Dim]:
        """`(a, b)` such that this is `a * atom + b`, and no term of `b` has `atom` as a factor."""
        slope: Terms = {}
        rest: Terms = {}
        for term, c in self.terms.items():
            if atom in term:
                i = term.index(atom)
                slope[term[:i] + term[i + 1 :]] = c
            else:
                rest[term] = c
        return from_terms(slope), from_terms(rest)

    def is_nonnegative(self) -> bool:
        """Whether it is provably at least 0. False may mean only that no proof was found."""
        return never_negative(self)

    def is_positive(self) -> bool:
        """Whether it is provably at least 1."""
        return never_negative(self - 1)

    __add__ = _arithmetic("__add__", lambda a, b: _add(a, b, 1))
    __radd__ = _arithmetic("__radd__", lambda a, b: _add(a, b, 1))
    __sub__ = _arithmetic("__sub__", lambda a, b: _add(a, b, -1))
    __rsub__ = _arithmetic("__rsub__", lambda a, b: _add(b, a, -1))
    __mul__ = _arithmetic("__mul__", lambda a, b: _multiply(a, b))
    __rmul__ = _arithmetic("__rmul__", lambda a, b: _multiply(a, b))
    __floordiv__ = _arithmetic("__floordiv__", lambda a, b: _floor(a, b))
    __rfloordiv__ = _arithmetic("__rfloordiv__", lambda a, b: _floor(b, a))
    __mod__ = _arithmetic("__mod__", lambda a, b: a - b * (a // b))
    __rmod__ = _arithmetic("__rmod__", lambda a, b: b - a * (b // a))
    __lt__, __le__ = _comparison("<", 1, True), _comparison("<=", 1, False)
    __gt__, __ge__ = _comparison(">", -1, True), _comparison(">=", -1, False)

    def __pow__(self, exponent: object) -> Any:
        if isinstance(exponent, (int, np.integer)) and 0 <= exponent <= MAX_DEGREE:
            with suppress(SizeLimitError):  # then it stays a power, and is not multiplied out
                return math.prod([self] * int(exponent))
        return Scalar.__pow__(self, exponent)

    def __divmod__(self, other: Dim) -> tuple[Dim, Dim]:
        return self // other, self % other

    def __neg__(self) -> Size:
        return Size({term: -c for term, c in self.terms.items()})

    def __pos__(self) -> Size:
        return self

    def __abs__(self) -> Dim:
        return maximum(self, -self)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Size):
            return self.terms == other.terms or SHAPE_ENV.get().are_equal(self, other)
        if isinstance(other, (int, np.integer)):
            return SHAPE_ENV.get().are_equal(self, int(other))
        return NotImplemented

    def __hash__(self) -> int:
        self._hash = self._hash or hash(frozenset(self.terms.items()))
        return self._hash

    def __reduce__(self) -> tuple[object, ...]:
        return Size, (self.terms,)  # the hash of a string differs between processes

    def __bool__(self) -> bool:
        return proves(self - 1) or proves(-1 - self) or SHAPE_ENV.get().decide(self, "!=", 0)

    def __index__(self) -> int:
        return SHAPE_ENV.get().integer(self)

    __int__ = __index__

    def __floor__(self) -> Size:
        return self

    __ceil__ = __floor__

    def _apply(self, ufunc: np.ufunc, numbers: list[Any]) -> object:
        if ufunc in _EXACT and all(isinstance(x, (Size, int, np.integer)) for x in numbers):
            return _EXACT[ufunc](*(x if isinstance(x, Size) else int(x) for x in numbers))
        return super()._apply(ufunc, numbers)

    def __repr__(self) -> str:
        return as_text(self, *factors(self))

    def __format__(self, spec: str) -> str:
        return repr(self)


Dim: TypeAlias = int | Size
Shape: TypeAlias = tuple[Dim, ...]


def terms_of(size: Dim) -> Terms:
    """The coefficient of each monomial."""
    return size.terms if isinstance(size, Size) else {(): size} if size else {}


def from_terms(terms: Terms) -> Dim:
    """The polynomial with these coefficients; an `int` if it is constant."""
    terms = {term: c for term, c in terms.items() if c}
    return Size(terms) if any(terms) else terms.get((), 0)


def names_of(*sizes: Dim) -> frozenset[str]:
    """The names in any of `sizes`."""
    return frozenset().union(*(size.names for size in sizes if isinstance(size, Size)))


def evaluate(size: Dim, values: Mapping[str, int]) -> int:
    """`Size.evaluate`, for integers too."""
    return size.evaluate(values) if isinstance(size, Size) else size


def substitute(size: Dim, mapping: Mapping[str, Dim]) -> Dim:
    """`Size.substitute`, for integers too."""
    return size.substitute(mapping) if isinstance(size, Size) and mapping else size


def proves(size: Dim) -> bool:
    """Whether `size >= 0` is certain, given what the current `ShapeEnv` knows."""
    return SHAPE_ENV.get().proves(size) if isinstance(size, Size) else size >= 0


def total(sizes: list[Dim]) -> Dim:
    """The sum, in time linear in the number of terms."""
    terms: Terms = {}
    for size in sizes:
        for term, c in terms_of(size).items():
            terms[term] = terms.get(term, 0) + c
    return from_terms(terms)


def _add(a: Dim, b: Dim, sign: int) -> Dim:
    terms = dict(terms_of(a))
    for term, c in terms_of(b).items():
        terms[term] = terms.get(term, 0) + sign * c
    return from_terms(terms)


def _multiply(a: Size, b: Dim) -> Dim:
    if isinstance(b, int):
        return a if b == 1 else Size({term: c * b for term, c in a.terms.items()}) if b else 0
    check_symbols(a.symbols * len(b.terms) + b.symbols * len(a.terms))
    check_limit(max(map(len, a.terms)) + max(map(len, b.terms)), MAX_DEGREE, "factors in a term")
    terms: Terms = {}
    for left, c in a.terms.items():
        for right, d in b.terms.items():
            term = tuple(sorted(left + right))
            terms[term] = terms.get(term, 0) + c * d
    return from_terms(terms)


def factors(size: Dim) -> tuple[int, list[Size]]:
    """An integer and polynomials whose product is `size`. It finds only factors `atom + k`."""
    if isinstance(size, int):
        return size, []
    leading = max(size.terms, key=lambda term: (len(term), term))
    content = math.gcd(*size.terms.values()) * (1 if size.terms[leading] > 0 else -1)
    rest = from_terms({term: c // content for term, c in size.terms.items()})
    found = []
    for atom in leading:
        assert isinstance(rest, Size)
        slope, offset = rest.split(atom)
        slopes, offsets = terms_of(slope), terms_of(offset)
        term = next(iter(slopes))
        k = offsets.get(term, 0) // slopes[term]
        if offsets == terms_of(slope * k):
            found.append(Size({(atom,): 1}) + k)
            rest = slope
    return content, [*found, rest] if isinstance(rest, Size) else found


def cancel(a: Dim, b: Dim) -> tuple[Dim, Dim]:
    """`a` and `b` without the factors that they share."""
    (c, above), (d, below) = factors(a), factors(b)
    left = []
    for factor in above:
        shared = [i for i, other in enumerate(below) if other.terms == factor.terms]
        if shared:
            del below[shared[0]]
        else:
            left.append(factor)
    common = math.gcd(c, d) or 1
    return math.prod(left, start=c // common), math.prod(below, start=d // common)


def _floor(a: Dim, b: Dim) -> Dim:
    """`a // b` in normal form."""
    if isinstance(b, Size):
        a, b = cancel(a, b)
    if isinstance(b, Size):
        lower_bound = 0 if never_negative(a) and never_negative(b) else None
        return (
            _atom(f"{as_factor(a)}//{as_factor(b)}", "floor", (a, b), lower_bound)
            if terms_of(a)
            else 0
        )
    if isinstance(a, int):
        return a // b
    if b < 0:
        a, b = -a, -b
    # The normal form keeps every coefficient under the floor in range(b).
    whole = from_terms({term: c // b for term, c in a.terms.items()})
    rest = from_terms({term: c % b for term, c in a.terms.items()})
    if isinstance(rest, int):
        return whole
    common = math.gcd(b, *(c for term, c in rest.terms.items() if term))
    rest, b = Size({t: c // common for t, c in rest.terms.items() if c >= common}), b // common
    for term, c in rest.terms.items():
        if c == 1 and len(term) == 1 and term[0].kind == "floor":
            top, bottom = term[0].operands
            slope, others = rest.split(term[0])
            if isinstance(bottom, int) and isinstance(slope, int):
                return total([whole, (top + bottom * others) // (bottom * b)])
    lower_bound = 1 if never_negative(rest - b) else 0 if never_negative(rest) else None
    return _add(whole, _atom(f"{as_factor(rest)}//{b}", "floor", (rest, b), lower_bound), 1)


def minimum(a: Dim, b: Dim) -> Dim:
    """The smaller of two sizes, whatever the names stand for."""
    if isinstance(a, int) and isinstance(b, int):
        return min(a, b)
    gap = a - b
    if never_negative(gap) or never_negative(-gap):
        return b if never_negative(gap) else a
    # In the normal form the two operands have positive coefficients and no term in common.
    plus = from_terms({term: c for term, c in terms_of(gap).items() if c > 0})
    pair = tuple(sorted([plus, plus - gap], key=lambda x: (isinstance(x, int), str(x))))
    lower_bound = next((k for k in (1, 0) if all(never_negative(x - k) for x in pair)), None)
    return _add(a - plus, _atom("min({},{})".format(*pair), "min", pair, lower_bound), 1)


def maximum(a: Dim, b: Dim) -> Dim:
    """The larger of two sizes, whatever the names stand for."""
    return a + b - minimum(a, b)


def log2(n: Dim) -> Dim:
    """The logarithm to base 2, rounded up. Only cost formulas use it."""
    return (
        max(n - 1, 0).bit_length() if isinstance(n, int) else _atom(f"log2({n})", "log2", (n,), 0)
    )


_FUNCTIONS: dict[str, Callable[..., Dim]] = {
    "floor": operator.floordiv,
    "min": minimum,
    "log2": log2,
}


_EXACT: dict[np.ufunc, Callable[..., object]] = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.floor_divide: operator.floordiv,
    np.remainder: operator.mod,
    np.negative: operator.neg,
    np.absolute: abs,
    np.square: lambda x: x * x,
    np.minimum: minimum,
    np.maximum: maximum,
    np.equal: operator.eq,
    np.not_equal: operator.ne,
    np.less: operator.lt,
    np.less_equal: operator.le,
    np.greater: operator.gt,
    np.greater_equal: operator.ge,
}
