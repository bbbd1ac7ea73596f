"""A size as text, in the syntax of specs."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from algrad.shapes.sizes import Dim, Size


def as_factor(size: Dim) -> str:
    """The text of `size`, fit to stand beside `*` or `//`."""
    if isinstance(size, int):
        return str(size) if size >= 0 else f"({size})"
    (term, c), *others = size.terms.items()
    bare = c == 1 and len(term) == 1 and term[0].kind != "floor" and not others
    return str(size) if bare else f"({size})"


def as_text(size: Size, content: int, parts: list[Size]) -> str:
    """Spec syntax, as a person would write it: the normal form is undone where that is shorter.

    `content` and `parts` are the factors of `size`.
    """
    if len(size.terms) > 1:
        if len(parts) > 1:
            return _product(content, [as_factor(part) for part in parts])
        lone = [(t[0], c) for t, c in size.terms.items() if len(t) == 1 and t[0].kind != "name"]
        for atom, c in lone:
            rest = size.split(atom)[1]
            if atom.kind == "floor" and c == 1 and len(size.terms) == 2 and isinstance(rest, int):
                top, bottom = atom.operands
                if isinstance(bottom, int):
                    return f"{as_factor(top + rest * bottom)}//{bottom}"
            if atom.kind == "min" and c == -1 and len(size.terms) == _length(rest) + 1:
                a, b = (rest - x for x in atom.operands)
                if _length(a) + _length(b) <= len(size.terms):
                    return f"max({a},{b})"
    texts: list[str] = []
    for term, c in sorted(size.terms.items(), key=lambda item: (item[1] < 0, -len(item[0]), item)):
        alone = len(term) == 1 and (c == 1 or (c == -1 and bool(texts)))
        texts.append(_product(c, [a if alone or a.kind != "floor" else f"({a})" for a in term]))
    return texts[0] + "".join(text if text[0] == "-" else f"+{text}" for text in texts[1:])


def _product(coefficient: int, texts: list[str]) -> str:
    if abs(coefficient) == 1 and texts:
        return "-" * (coefficient < 0) + "*".join(texts)
    return "*".join([str(coefficient), *texts])


def _length(size: Dim) -> int:
    """The number of terms."""
    return int(size != 0) if isinstance(size, int) else len(size.terms)
