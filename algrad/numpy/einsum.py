"""Einstein summation, as a series of matrix products in the order that opt_einsum finds."""

from __future__ import annotations

import operator
import string
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from algrad.algebra import views
from algrad.algebra.arraytype import Data, count, result_dtype
from algrad.errors import ArgumentError, ShapeError, UsageError
from algrad.numpy.operands import Casting, DTypeArg, cast, iota, operand, owner, require_option
from algrad.numpy.registry import implements
from algrad.shapes.constraints import broadcast_size, unify
from algrad.shapes.sizes import Dim, Size

_LETTERS = string.ascii_uppercase + string.ascii_lowercase
_BROADCAST = "".join(map(chr, range(0x400, 0x440)))  # labels for the axes of an ellipsis


class Term(NamedTuple):
    """An array with a label for each axis."""

    x: Data
    labels: str

    def arranged(self, labels: str) -> Data:
        """The array with its axes in this order, and with size 1 for a label that it lacks."""
        g, sizes = owner(self.x), dict(zip(self.labels, self.x.shape))
        x = g.permute_dims(self.x, [self.labels.index(c) for c in labels if c in sizes])
        return g.reshape(x, [sizes.get(c, 1) for c in labels])

    def summed(self, needed: str) -> Term:
        """The sum over each label that is not needed."""
        axes = [i for i, c in enumerate(self.labels) if c not in needed]
        if not axes:
            return self
        x = cast(owner(self.x).sum(self.x, axes), self.x.dtype)
        return Term(x, "".join(c for c in self.labels if c in needed))


@implements(np.einsum, view=True)
def einsum(
    *operands: Data,
    optimize: Data = False,
    dtype: DTypeArg = None,
    order: str = "K",
    casting: Casting = "safe",
) -> Data:
    """A sum of products over labelled axes. The order is always optimised, unless a path is given.

    >>> import algrad as ag, numpy as np
    >>> ag.grad(lambda a: np.einsum("ii->", a))(np.ones((2, 2)))
    array([[1., 0.],
           [0., 1.]])
    """
    require_option("numpy.einsum", "order", order, "K", "C")
    subscripts, *arrays = operands if isinstance(operands[0], str) else _from_sublists(operands)
    arrays = [operand(x) for x in arrays]
    inputs, output = _parse(subscripts, tuple(x.ndim for x in arrays))
    if dtype is not None and not all(np.can_cast(x.dtype, dtype, casting) for x in arrays):
        raise UsageError(f"einsum cannot cast its operands to {np.dtype(dtype)} as {casting!r}")
    dtype = result_dtype(*arrays) if dtype is None else dtype
    if len(arrays) == 1 and set(inputs[0]) == set(output) and arrays[0].dtype == dtype:
        return _view(Term(arrays[0], inputs[0]), output)
    terms = [_take_diagonals(Term(cast(x, dtype), labels)) for x, labels in zip(arrays, inputs)]
    sizes = _sizes(terms)
    terms = [_without_broadcast_axes(term, sizes) for term in terms]
    given = isinstance(optimize, list | tuple) and optimize[0] == "einsum_path"
    for step in optimize[1:] if given else _path(terms, output, sizes):
        first, *others = [terms.pop(i) for i in sorted(step, reverse=True)][::-1]
        while others:
            needed = output + "".join(term.labels for term in terms + others[1:])
            first = _contract(first, others.pop(0), needed, sizes)
        terms.append(first)
    if len(terms) != 1:
        raise ArgumentError(f"the path {optimize} leaves some of einsum's operands unused")
    return owner(terms[0].x).copy(terms[0].summed(output).arranged(output))


def _from_sublists(operands: Sequence[Data]) -> list[Data]:
    """Convert `einsum(a, [0, 1], b, [1], ...)` to the form with a string of subscripts."""

    def letters(labels: Sequence[Data]) -> str:
        if any(i is not ... and not 0 <= operator.index(i) < len(_LETTERS) for i in labels):
            raise ArgumentError(f"einsum's labels run from 0 to 51, unlike {labels}")
        return "".join("..." if i is ... else _LETTERS[i] for i in labels)

    output = "->" + letters(operands[-1]) if len(operands) % 2 else ""
    return [",".join(map(letters, operands[1::2])) + output, *operands[:-1:2]]


@lru_cache(maxsize=1024)
def _parse(subscripts: str, ranks: tuple[int, ...]) -> tuple[list[str], str]:
    """One label for each axis of each operand, and of the result."""
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    written = left.split(",")
    if any(set(labels.replace("...", "", 1)) - set(_LETTERS) for labels in [*written, right]):
        raise ArgumentError(f"einsum needs letters and at most one ... to a term: {subscripts!r}")
    if len(written) != len(ranks):
        raise ArgumentError(f"{subscripts!r} names {len(written)} operands, not {len(ranks)}")
    inputs, widest = [], 0
    for labels, rank in zip(written, ranks):
        spare = rank - len(labels.replace("...", ""))
        if spare < 0 or (spare and "..." not in labels):
            raise ShapeError(f"einsum's labels {labels!r} do not fit an array with {rank} axes")
        inputs.append(labels.replace("...", _BROADCAST[:spare][::-1]))
        widest = max(widest, spare)
    if not arrow:
        right = "..." + "".join(c for c in _LETTERS if left.count(c) == 1)
    if widest and "..." not in right:
        raise ShapeError(f"the result of {subscripts!r} needs a ... for the axes not labelled")
    output = right.replace("...", _BROADCAST[:widest][::-1])
    if len(set(output)) < len(output) or set(output) - set("".join(inputs)):
        raise ArgumentError(
            f"the result of {subscripts!r} must use the operands' labels, once each"
        )
    return inputs, output


def _view(term: Term, output: str) -> Data:
    """Where nothing is summed, the result is a writable view, as in NumPy."""
    x, labels = term
    if len(labels) == len(output):
        return np.transpose(x, [labels.index(c) for c in output])
    content = _take_diagonals(term).arranged(output)
    steps = {c: Term(iota(n, x), c).arranged(output) for c, n in zip(output, content.shape)}
    key = tuple(steps[c] for c in labels)
    return views.as_view(views.DynamicallyIndexed, x, key, owner(x).copy(content))


def _take_diagonals(term: Term) -> Term:
    x, labels = term
    for label in labels:
        while labels.count(label) > 1:
            i, j = labels.index(label), labels.rindex(label)
            message = f"einsum needs equal sizes for the repeated {label}, but {{a}} is not {{b}}"
            unify(x.shape[i], x.shape[j], message)
            x, labels = (
                np.diagonal(x, 0, i, j),
                labels[:i] + labels[i + 1 : j] + labels[j + 1 :] + label,
            )
    return Term(x, labels)


def _sizes(terms: Sequence[Term]) -> dict[str, Dim]:
    sizes: dict[str, Dim] = {}
    for x, labels in terms:
        for label, n in zip(labels, x.shape):
            name = label if label in _LETTERS else "..."
            message = f"einsum needs one size for {name}, but {{a}} is not {{b}}"
            sizes[label] = broadcast_size(sizes.get(label, n), n, message)
    return sizes


def _without_broadcast_axes(term: Term, sizes: dict[str, Dim]) -> Term:
    kept = [(c, n) for c, n in zip(term.labels, term.x.shape) if n != 1 or sizes[c] == 1]
    return Term(owner(term.x).reshape(term.x, [n for _, n in kept]), "".join(c for c, _ in kept))


def estimated_size(n: Dim) -> int:
    """A number for ordering products by cost: each name in a size counts as 64."""
    return max(1, n.evaluate(dict.fromkeys(n.names, 64))) if isinstance(n, Size) else n


def _path(terms: Sequence[Term], output: str, sizes: dict[str, Dim]) -> Sequence[Sequence[int]]:
    if len(terms) <= 2:
        return [range(len(terms))]
    shapes = tuple(tuple(max(1, estimated_size(sizes[c])) for c in term.labels) for term in terms)
    return _best_path(",".join(term.labels for term in terms) + "->" + output, shapes)


@lru_cache(maxsize=1024)
def _best_path(equation: str, shapes: tuple[tuple[int, ...], ...]) -> Sequence[Sequence[int]]:
    import opt_einsum

    return tuple(opt_einsum.contract_path(equation, *shapes, shapes=True)[0])


def _contract(a: Term, b: Term, needed: str, sizes: dict[str, Dim]) -> Term:
    """The product of two terms, summed over the labels that are not needed."""
    a, b = a.summed(needed + b.labels), b.summed(needed + a.labels)
    stack = "".join(c for c in a.labels if c in b.labels and c in needed)
    inner = "".join(c for c in a.labels if c in b.labels and c not in needed)
    rows = "".join(c for c in a.labels if c not in b.labels)
    columns = "".join(c for c in b.labels if c not in a.labels)
    g = owner(a.x, b.x)
    if not inner or ((stack or len(inner) > 1) and not rows + columns):
        labels = a.labels + columns
        return Term(g.multiply(a.arranged(labels), b.arranged(labels)), labels).summed(needed)

    def as_matrices(term: Term, *groups: str) -> Data:
        merged = [count(sizes[c] for c in group) for group in groups if group or stack]
        return g.reshape(
            term.arranged(stack + "".join(groups)), [*(sizes[c] for c in stack), *merged]
        )

    y = g.matmul(as_matrices(a, rows, inner), as_matrices(b, inner, columns))
    return Term(g.reshape(y, [sizes[c] for c in stack + rows + columns]), stack + rows + columns)
