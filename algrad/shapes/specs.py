"""Read specs such as `"float32[batch (h+1)//2]"`, and conditions such as `"d % 4 == 0"`."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

import numpy as np

from algrad.errors import ArgumentError
from algrad.shapes.conditions import Condition
from algrad.shapes.limits import SizeLimitError
from algrad.shapes.sizes import Dim, Shape, Size, maximum, minimum, terms_of

MAX_LENGTH, MAX_RANK, MAX_NESTING = 1000, 64, 16
_MAX_EXPANDED, _MAX_INTEGER = 2000, 2**63 - 1

_SIZED = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
_SIZED += ["float16", "float32", "float64", "complex64", "complex128"]
_DTYPES = {name: name for name in [*_SIZED, "bool", "float", "complex"]} | {"int": "int64"}
_ABBREVIATIONS = {name[0] + re.sub(r"\D", "", name): name for name in _SIZED}
_RELATIONS = ("==", "!=", "<=", ">=", "<", ">")
_TOKEN = re.compile(r"//|\*\*|\.\.\.|[=!<>]=|[!-/:-@\[-^`{-~]|[^\s!-/:-@\[-^`{-~]+")
_ANY_RANK = "A spec has a fixed number of axes: give each one a name."
_HINTS = {
    "/": "Sizes are integers: divide with //.",
    "**": "Write a power as a product, such as n*n.",
    "^": "Write a power as a product, such as n*n.",
    ".": "Sizes are integers.",
    "%": "Write a remainder as n-n//4*4, or state it in `assume`.",
    "...": _ANY_RANK,
    "*": _ANY_RANK,
    "=": "Bind a name with `sizes`; in a condition, compare with ==.",
}


class SpecError(ArgumentError):
    """A spec or a condition is malformed."""


class _Token(NamedTuple):
    text: str  # empty at the end
    start: int
    spaced: bool  # white space comes before it


def parse_spec(text: str) -> tuple[Shape, np.dtype[Any] | None]:
    """The shape and, if it names one, the dtype of a spec.

    >>> parse_spec("float32[batch, d + 1]")
    ((batch, d+1), dtype('float32'))
    """
    parser = _Parser(text, "spec")
    with parser.pointing_at_limits():
        return parser.spec()


def parse_conditions(text: str) -> list[Condition]:
    """The comparisons in `text`, which may be chained, or joined by commas or `and`.

    >>> parse_conditions("2 <= seq < 17 and d % 4 == 0")
    [seq >= 2, seq <= 16, d % 4 == 0]
    """
    parser = _Parser(text, "condition")
    with parser.pointing_at_limits():
        return list(parser.conditions())


def canonical_name(name: str) -> str:
    """One spelling for names that look alike, as in Python's identifiers."""
    return unicodedata.normalize("NFKC", name)


def format_spec(shape: Shape, dtype: object = None) -> str:
    """The text that `parse_spec` reads back."""
    return f"{'' if dtype is None else dtype}[{' '.join(map(str, shape))}]"


class _Parser:
    """A recursive-descent parser, whose errors point at the offending token."""

    def __init__(self, text: str, kind: str) -> None:
        if len(text) > MAX_LENGTH:
            raise SpecError(f"a {kind} has at most {MAX_LENGTH} characters, not {len(text)}")
        self.text, self.kind, self.position, self.depth = text, kind, 0, 0
        self.tokens = [
            _Token(match[0], match.start(), text[match.start() - 1 : match.start()].isspace())
            for match in _TOKEN.finditer(text)
        ]
        self.tokens.append(_Token("", len(text), False))

    @property
    def next(self) -> _Token:
        return self.tokens[self.position]

    def take(self) -> _Token:
        token = self.next
        self.position += bool(token.text)
        return token

    def fail(self, token: _Token, reason: str, advice: str = "") -> NoReturn:
        shown = "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in self.text)
        before, after = shown[: token.start][-60:], shown[token.start :][:40]
        wide = sum(unicodedata.east_asian_width(c) in "WF" for c in before)
        indent = len(before) + wide - sum(unicodedata.combining(c) > 0 for c in before)
        pointer = " " * indent + "^" * min(max(len(token.text), 1), 40)
        place = f"column {token.start + 1} of the {self.kind}"
        raise SpecError(f"{reason}, at {place}\n    {before}{after}\n    {pointer}", advice)

    @contextmanager
    def pointing_at_limits(self) -> Iterator[None]:
        """Report a size that outgrows a limit as an error at the last token that was read."""
        try:
            yield
        except SizeLimitError as error:
            self.fail(self.tokens[self.position - 1], error.reason, error.advice)

    def unexpected(self, wanted: str) -> NoReturn:
        found = repr(self.next.text[:40]) if self.next.text else "the end"
        self.fail(
            self.next, f"expected {wanted}, but found {found}", _HINTS.get(self.next.text, "")
        )

    def expect(self, text: str) -> None:
        if self.next.text != text:
            self.unexpected(repr(text) if text else "the end")
        self.take()

    def spec(self) -> tuple[Shape, np.dtype[Any] | None]:
        dtype = None
        if self.next.text.isidentifier() and self.tokens[1].text == "[":
            token = self.take()
            if not (name := (_DTYPES | _ABBREVIATIONS).get(token.text)):
                self.fail(token, f"{token.text!r} is not a dtype", f"Use {', '.join(_DTYPES)}.")
            dtype = np.dtype(name)
        closer = "]" if self.next.text == "[" else ")" if self.is_parenthesised() else ""
        if closer:
            self.take()
        shape = tuple(self.sizes(closer))
        self.expect(closer)
        self.expect("")
        return shape, dtype

    def is_parenthesised(self) -> bool:
        """Whether a parenthesis opens the spec and stays open to the end, unlike in `(h+1)//2`."""
        depth = 0
        for token in self.tokens[:-2] or self.tokens[:1]:
            depth += (token.text == "(") - (token.text == ")")
            if depth <= 0:
                return False
        return True

    def sizes(self, closer: str) -> Iterator[Dim]:
        rank = 0
        while self.next.text not in (closer, ""):
            first, rank = self.next, rank + 1
            if rank > MAX_RANK:
                self.fail(first, f"an array has at most {MAX_RANK} axes")
            size = self.sum()
            deficit = -1 - size
            if deficit.is_nonnegative() if isinstance(deficit, Size) else deficit >= 0:
                self.fail(first, "a size cannot be negative", "For any length, use a name.")
            yield size
            if self.next.text == ",":
                self.take()
            elif self.next.text not in (closer, "") and not self.next.spaced:
                if self.next.text == "(" or self.next.text.isalnum():
                    self.fail(self.next, "two sizes touch", "Put a space or a * between them.")
                self.unexpected("a space, a comma or an operator")

    def conditions(self) -> Iterator[Condition]:
        while True:
            left = self.sum()
            if self.next.text not in _RELATIONS:
                self.unexpected("a comparison")
            while self.next.text in _RELATIONS:
                relation, right = self.take().text, self.sum()
                yield Condition(left, relation, right)
                left = right
            if self.next.text not in (",", "and"):
                return self.expect("")
            self.take()

    def operator(self, left: Dim) -> _Token:
        """Take a binary operator, unless it could as well begin the next size, as in `n -1`."""
        sign = self.take()
        prefix = sign.text == "-" or (
            sign.text == "*" and isinstance(left, Size) and self.next.text.isidentifier()
        )
        lopsided = sign.spaced and not self.next.spaced and self.next.text
        if prefix and lopsided and self.kind == "spec" and not self.depth:
            advice = f"For one size, put spaces on both sides of {sign.text} or on neither."
            self.fail(sign, "this could be one size or two", advice)
        return sign

    def sum(self) -> Dim:
        size = self.product()
        while self.next.text in ("+", "-"):
            sign, term = self.operator(size), self.product()
            size = self.limited(size + term if sign.text == "+" else size - term, sign)
        return size

    def product(self) -> Dim:
        size = self.factor()
        while self.next.text in ("*", "//") or (self.next.text, self.kind) == ("%", "condition"):
            sign, other = self.operator(size), self.factor()
            if len(terms_of(size)) * len(terms_of(other)) > _MAX_EXPANDED:
                self.fail(sign, "this size has too many terms once it is multiplied out")
            if sign.text == "*":
                size = size * other
            elif not terms_of(other):
                self.fail(sign, "division by zero")
            else:
                size = size // other if sign.text == "//" else size % other
            self.limited(size, sign)
        return size

    def limited(self, size: Dim, token: _Token) -> Dim:
        """`size`, unless it is too long, too large or too deeply nested."""
        terms = terms_of(size)
        if sum(len(atom) + 1 for term in terms for atom in term) > _MAX_EXPANDED:
            self.fail(token, "this size has too many terms once it is multiplied out")
        if any(abs(c) > _MAX_INTEGER for c in terms.values()):
            self.fail(token, "this size does not fit in 64 bits")
        if any(atom.depth >= MAX_NESTING for term in terms for atom in term):
            self.fail(token, f"a size is nested at most {MAX_NESTING} deep")
        return size

    def factor(self) -> Dim:
        token = self.next
        if token.text in ("(", "-"):
            return self.nested()
        if token.text.isascii() and token.text.isdigit():
            return self.limited(int(self.take().text), token)
        if match := re.fullmatch(r"([0-9]+)([^\W\d_]\w*)", token.text):
            advice = "For a product, write {}*{}.".format(*match.groups())
            self.fail(token, "a name cannot begin with a digit", advice)
        if not token.text.isidentifier():
            self.unexpected("a name or an integer")
        name, after = canonical_name(token.text), self.tokens[self.position + 1]
        if name in ("min", "max") and after.text == "(" and not after.spaced:
            return self.nested()
        if name in _DTYPES:
            self.fail(token, f"{name} is a dtype, not a size", f"Write {name}[n d], or {name}[].")
        if name in ("_", "None"):
            self.fail(token, f"{name} is not a name", "Give each axis a name of its own.")
        self.take()
        return Size.named(name)

    def nested(self) -> Dim:
        token = self.take()
        self.depth += 1
        if self.depth > MAX_NESTING:
            self.fail(token, f"a size is nested at most {MAX_NESTING} deep")
        if token.text == "-":
            size = -self.factor()
        elif token.text == "(":
            size = self.sum()
            self.expect(")")
        else:
            self.expect("(")
            first = self.sum()
            self.expect(",")
            size = (minimum if canonical_name(token.text) == "min" else maximum)(first, self.sum())
            self.expect(")")
        self.depth -= 1
        return self.limited(size, token)
