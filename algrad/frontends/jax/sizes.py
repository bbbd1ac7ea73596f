"""Traces on named sizes. Where JAX cannot prove a condition, the `ShapeEnv` is asked to."""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy

from jax import export
from jax.extend.core import InconclusiveDimensionOperation

from algrad.algebra.arraytype import Data
from algrad.errors import AlgradError, ShapeError, last_user_location, located
from algrad.frontends.jax import internals
from algrad.shapes.conditions import Condition
from algrad.shapes.constraints import broadcast_size, unify
from algrad.shapes.env import SHAPE_ENV
from algrad.shapes.sizes import Dim, Shape, Size, maximum, minimum, names_of, substitute, terms_of

_MAX_TRACES, _ROUND_NUMBER = 24, 48
_FAILURES = TypeError, ValueError, AssertionError, IndexError, InconclusiveDimensionOperation
_OPERATORS: dict[object, Callable[..., Dim]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    "floordiv": operator.floordiv,
    "mod": operator.mod,
    "min": minimum,
    "max": maximum,
}
_ABOUT_SHAPES = re.compile(r"shape|dimension|rank|\bsizes?\b|\baxis\b|\baxes\b")
_NEEDS_A_NUMBER = re.compile(r"_DimExpr|[Ss]ymbolic dimension")
_ABOUT_TRACING = re.compile(r"_DimExpr|[Ss]ymbolic|[Tt]racer|traced|concrete|polymorphi")


def parsed(text: str) -> Dim:
    """A size, from the text of one of JAX's."""

    def walk(node: ast.expr) -> Dim:
        match node:
            case ast.Constant(int(n)):
                return n
            case ast.Name(name):
                return Size.named(name.removeprefix("_"))
            case ast.BinOp(a, op, b):
                return _OPERATORS[type(op)](walk(a), walk(b))
            case ast.UnaryOp(op, a):
                return _OPERATORS[type(op)](walk(a))
            case ast.Call(ast.Name(name), args):
                return _OPERATORS[name](*map(walk, args))
        raise SyntaxError(text)

    # The underscore lets a size be called `in`, which is a keyword.
    source = re.sub(r"\b([^\W\d]\w*)\b(?!\()", r"_\1", text.replace("^", "**"))
    return walk(ast.parse(source.strip(), mode="eval").body)


def _text(size: Dim) -> str:
    """A size, as JAX parses it."""

    def factor(atom: Data) -> str:
        if atom.kind == "name":
            return str(atom)
        function = "floordiv" if atom.kind == "floor" else "min"
        return f"{function}({', '.join(map(_text, atom.operands))})"

    terms = [
        f"{'-' if c < 0 else '+'} {'*'.join([str(abs(c)), *map(factor, term)])}"
        for term, c in terms_of(size).items()
    ]
    return " ".join(["0", *terms])


class DimensionVariables:
    """JAX's dimension variables for some shapes, and what each means in algrad's names.

    JAX cannot be told that `d % 4 == 0`, so there the variable stands for `d // 4`.
    """

    def __init__(self, shapes: Sequence[Shape]) -> None:
        sizes = [n for shape in shapes for n in shape if isinstance(n, Size)]
        # A length that depends on data has no name that JAX can parse, and nor has a Greek one.
        atoms = sorted({a for n in sizes for a in n.atoms() if a.kind in ("name", "unknown")})
        names = [a if a.isascii() and a.isidentifier() else f"size{i}" for i, a in enumerate(atoms)]
        self._meanings: dict[str, Dim] = {str(n): Size({(a,): 1}) for n, a in zip(names, atoms)}
        renamed = {str(a): Size.named(str(name)) for name, a in zip(names, atoms)}
        self._shapes = [tuple(substitute(n, renamed) for n in shape) for shape in shapes]
        self._bounds: list[Dim] = []  # each is at least 0
        self._known: dict[str, Dim] = {}

    def size(self, dim: Data) -> Dim:
        """One of JAX's dimensions, in algrad's names."""
        if not export.is_symbolic_dim(dim):
            return int(dim)
        if (text := str(dim)) not in self._known:
            self._known[text] = self._meaning(parsed(text))
        return self._known[text]

    def shape(self, dims: Sequence[Data]) -> Shape:
        return tuple(map(self.size, dims))

    def _meaning(self, size: Dim) -> Dim:
        return substitute(size, self._meanings)

    def trace(self, make_jaxpr: Callable[[list[Data]], Data]) -> Data:
        """The result of `make_jaxpr(shapes)`, once the variables meet what its code needs."""
        for _ in range(_MAX_TRACES):
            try:
                return make_jaxpr(self._symbolic_shapes())
            except _FAILURES as error:
                if isinstance(error, AlgradError):
                    raise
                message, place = str(error).strip(), last_user_location(error)
                with located(place):
                    if self._resolve(message):
                        continue
                    if _NEEDS_A_NUMBER.search(message) and self._pin_culprit(make_jaxpr, place):
                        continue
                    if _ABOUT_SHAPES.search(message) and not _ABOUT_TRACING.search(message):
                        raise ShapeError(message.partition("\n")[0]) from None
                raise
        raise ShapeError("found no sizes at which JAX accepts this code")

    def _symbolic_shapes(self) -> list[Data]:
        scope = export.SymbolicScope([f"{_text(n)} >= 0" for n in self._bounds])
        texts = [", ".join(map(_text, shape)) for shape in self._shapes]
        return [
            export.symbolic_shape(text, scope=scope) if names_of(*shape) else shape
            for text, shape in zip(texts, self._shapes)
        ]

    def _pin_culprit(self, make_jaxpr: Callable[[list[Data]], Data], place: Data) -> bool:
        """Pin the one name that the code needs as a real number, as in `d ** -0.5`."""
        for name in sorted(names_of(*(n for shape in self._shapes for n in shape))):
            trial = copy(self)
            trial._replace({name: _ROUND_NUMBER})
            try:
                make_jaxpr(trial._symbolic_shapes())
            except _FAILURES as error:
                if last_user_location(error) == place:
                    continue
            self._pin(Size.named(name))
            return True
        return False

    def _resolve(self, message: str) -> bool:
        """Put the condition that an error is about to the `ShapeEnv`, and then make it hold."""
        try:
            if match := internals.COMPARISON.search(message):
                return self._branch(parsed(match[1]), match[2], parsed(match[3]))
            pairs = [(a, b) for a, b in _mismatches(message) if terms_of(a - b)]
        except (SyntaxError, KeyError):
            return False
        if not pairs or not names_of(*pairs[0]) or not names_of(*pairs[0]) <= self._meanings.keys():
            return False
        a, b = map(self._meaning, pairs[0])
        if internals.REMAINDER.search(message):
            unify(a, b, "this splits an axis, which must leave no remainder")
        elif "broadcasting" in message:
            broadcast_size(a, b, "broadcasting needs sizes that are equal or 1, but {a} is not {b}")
        else:
            subject = re.match(r"(dot_general|vmap)|.*?(concatenate|reshape)|", message)
            name = subject and (subject[1] or subject[2])
            unify(a, b, f"{name or 'this'} needs equal sizes, but {{a}} is not {{b}}")
        self._equate(pairs[0][0] - pairs[0][1])
        return True

    def _branch(self, a: Dim, relation: str, b: Dim) -> bool:
        holds = SHAPE_ENV.get().decide(self._meaning(a), relation, self._meaning(b))
        condition = Condition(a, relation, b)
        margin = -(condition if holds else condition.negated()).gap
        if any(not terms_of(margin - bound) for bound in self._bounds):
            self._pin(margin)  # JAX could not use the bound
        else:
            self._bounds.append(margin)
        return True

    def _equate(self, gap: Dim) -> None:
        """Restrict the variables so that JAX can see that `gap` is 0."""
        assert isinstance(gap, Size)
        for atom in sorted(gap.outer_atoms):
            slope, rest = gap.split(atom)
            is_alone = atom.kind == "name" and slope in (1, -1) and atom not in names_of(rest)
            if is_alone and (names_of(rest) or slope * rest < 0):
                return self._replace({str(atom): -slope * rest})
            for low, high in (atom.operands, atom.operands[::-1]) if atom.kind == "min" else ():
                if not terms_of(slope * low + rest):
                    return self._bounds.append(high - low)
        changes, meanings = dict[str, Dim](), dict(self._meanings)
        for _ in range(8):
            rest = substitute(gap, changes)
            floors = (
                [a for a in rest.atoms() if a.kind == "floor"] if isinstance(rest, Size) else []
            )
            if not terms_of(rest):
                self._meanings = meanings
                return self._replace(changes)
            if not floors:
                break
            top, bottom = floors[-1].operands
            name = min(names_of(top))
            multiple = {name: Size.named(name) * bottom}
            changes = multiple | {key: substitute(n, multiple) for key, n in changes.items()}
            meanings[name] = meanings[name] // substitute(bottom, meanings)
        self._pin(gap)

    def _pin(self, size: Dim) -> None:
        self._replace({name: int(self._meanings[name]) for name in sorted(names_of(size))})

    def _replace(self, changes: Mapping[str, Dim]) -> None:
        self._shapes = [tuple(substitute(n, changes) for n in shape) for shape in self._shapes]
        bounds = (substitute(n, changes) for n in self._bounds)
        self._bounds = [n for n in bounds if isinstance(n, Size)]


def _mismatches(message: str) -> Iterator[tuple[Dim, Dim]]:
    """The pairs of sizes that an error of JAX says must be equal."""
    if match := internals.REMAINDER.search(message):
        yield parsed(match[1].replace(", - ", ", ")), 0
        return
    if sizes := internals.MAPPED_SIZE.findall(message):
        yield parsed(sizes[0]), parsed(sizes[-1])
        return
    shapes = [list(map(parsed, shape)) for shape in internals.shapes_in(message)]
    if "reshape" in message and len(shapes) > 1:
        yield math.prod(shapes[0]), math.prod(shapes[1])
    elif "broadcasting" in message:
        for back in range(1, 1 + max(map(len, shapes), default=0)):
            met = [s[-back] for s in shapes if len(s) >= back and terms_of(s[-back] - 1)]
            yield from ((met[0], n) for n in met[1:])
    elif "Incompatible reduction" not in message and len({*map(len, shapes)}) == 1:
        joined = internals.CONCATENATION.search(message)
        for axis, met in enumerate(map(list, zip(*shapes))):
            yield from ((met[0], n) for n in met[1:] if not joined or axis != int(joined[1]))
