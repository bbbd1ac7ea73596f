"""The interpreter behind `formula`: it runs a program in index notation."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence
from typing import ClassVar

import numpy as np
import sympy as sp

from algrad.algebra.arraytype import ArrayType, Data, type_of
from algrad.algebra.indices import selected_shape
from algrad.algebra.operation import Args, Operation
from algrad.algebra.operations import (
    accumulations,
    analytic,
    arithmetic,
    comparison,
    conversion,
    indexing,
    layout,
    products,
    reductions,
)
from algrad.algebra.operations.linalg import determinants, solving
from algrad.errors import ArgumentError, UnsupportedError
from algrad.shapes.sizes import Shape
from algrad.symbolic import step_functions
from algrad.symbolic.closed_forms import FORMS, PREDICATES, Form, Forms, piecewise_forms, truncated
from algrad.symbolic.contraction import NodeTable
from algrad.symbolic.factorisations import Factorisations
from algrad.symbolic.index_notation import (
    ArrayNode,
    Delta,
    Entry,
    IndexSymbol,
    RavelIndex,
    UnravelIndex,
    factors,
    index,
    indices,
)
from algrad.symbolic.indexed_array import (
    IndexedArray,
    axes,
    gather_positions,
    reshape_groups,
    slice_positions,
)
from algrad.symbolic.numbers import Expr, exact
from algrad.symbolic.optional_terms import OptionalTerms
from algrad.symbolic.simplify import shortest
from algrad.symbolic.softmax import Softmaxes, exponential, logarithm
from algrad.symbolic.sympy_algebra import Rules

MOST_OPERATIONS, LARGEST_CONSTANT = 2000, 100
_MOST_DISTINCT_PARTS, _MOST_PARTS = 30, 150  # a larger expression becomes a node
_ARITHMETIC = {
    *(arithmetic.Add, arithmetic.Subtract, arithmetic.Negative),
    *(arithmetic.Multiply, arithmetic.Divide, arithmetic.Square, *step_functions.LOGIC),
}
_DIVISIONS = arithmetic.Divide, arithmetic.ChainDivide, analytic.Log
_ROLES: dict[type[Operation], str] = {
    reductions.Sum: "sum",
    reductions.Max: "max",
    reductions.Min: "min",
    accumulations.Prod: "prod",
}
_FIRST_BOUND = 64  # indices from this number on are summed over, and belong to no axis


def too_long() -> ArgumentError:
    return ArgumentError(
        f"a formula is made of at most {MOST_OPERATIONS:,} operations",
        "Take the formula of one layer or one step, or read the program with ag.to_source.",
    )


class IndexAlgebra(Factorisations):
    """Computes with `IndexedArray`s: each array is one expression in the indices of its axes.

    `needless` is as for `OptionalTerms`. It knows from the start what `earlier` found, in a run of
    the same program.
    """

    _forms: ClassVar[Forms] = {
        **FORMS,
        **piecewise_forms(step_functions.step),
        **step_functions.LOGIC,
        **{kind: lambda x, test=test: sp.Integer(test(x)) for kind, test in PREDICATES.items()},
        analytic.Exp: exponential,
        analytic.Log: logarithm,
    }
    _title = "a formula"

    def __init__(
        self, earlier: IndexAlgebra | None = None, needless: Collection[Hashable] | None = None
    ) -> None:
        self.nodes: NodeTable = earlier.nodes if earlier else NodeTable()
        self.softmaxes: Softmaxes = earlier.softmaxes if earlier else Softmaxes(self.nodes)
        self.optional = OptionalTerms(self.nodes, needless)
        self.applied, self.were_symmetric = 0, []
        self.is_real = True  # whether it has met no complex array
        self._maxima: dict[ArrayNode, int] = {}  # the number of the operation that took each

    def symbol(self, name: str, of: ArrayType, symmetric: bool = False) -> IndexedArray:
        """An input of the formula."""
        sizes = [exact(n) for n in of.shape]
        if len(sizes) > 2:
            array = sp.IndexedBase(name, shape=sizes)
        else:
            array = sp.MatrixSymbol(name, *(*sizes, 1)[:2]) if sizes else sp.Symbol(name)
        facts = {"f": ["real"], "c": [], "i": ["integer"]}.get(
            of.dtype.kind, ["integer", "nonnegative"]
        )
        entry = self.nodes.given(array, axes(of.shape), symmetric, **dict.fromkeys(facts, True))
        return IndexedArray(entry, of.shape, of.dtype)

    def constant(self, x: Data) -> Data:
        if isinstance(x, IndexedArray):
            return x
        of = type_of(x)
        entry = (
            self._constant_entry(x) if of.shape else exact(x[()] if type(x) is np.ndarray else x)
        )
        return IndexedArray(entry, of.shape, of.dtype)

    def _constant_entry(self, x: Data) -> Expr:
        at = axes(x.shape)
        if not x.size or np.all(x == x.flat[0]):
            return exact(x.flat[0] if x.size else 0)
        for axis, i in enumerate(at):
            steps_along = np.arange(x.shape[axis]).reshape(-1, *[1] * (x.ndim - axis - 1))
            if x.dtype.kind in "iu" and np.all(x == steps_along):
                return i
        if x.ndim == 2 and len(x) == x.shape[1] and np.array_equal(x, np.diag([x[0, 0]] * len(x))):
            return exact(x[0, 0]) * Delta(at[0], at[1], at[0].size)
        if x.size > LARGEST_CONSTANT:
            raise ArgumentError(
                f"a formula writes out constants of up to {LARGEST_CONSTANT} elements, but the "
                f"function uses {type_of(x)}",
                "Make that array an argument, and it will appear by name.",
            )
        elements = [exact(element) for element in x.flat]
        facts = [
            f
            for f in ("real", "integer", "nonnegative")
            if all(getattr(e, f"is_{f}") for e in elements)
        ]
        if x.ndim > 2:
            array = sp.ImmutableDenseNDimArray(elements, x.shape)
        else:
            array = sp.ImmutableMatrix(*(*x.shape, 1)[:2], elements)
        return self.nodes.given(array, at, False, **dict.fromkeys(facts, True))

    def apply(self, op: Operation, *args: Data) -> Data:
        self.applied += 1
        if self.applied > 3 * MOST_OPERATIONS:  # loops unroll, and operations expand
            raise too_long()
        arrays = [self.constant(x) for x in args]
        self.is_real &= all(x.dtype.kind != "c" for x in arrays)
        if type(op) in _DIVISIONS and self.is_real:
            self.softmaxes.note_divisor(arrays[-1].entry)
        for x in arrays:
            x.entry = self.softmaxes.rewritten(x.entry)
        return super().apply(op, *arrays)

    def finished(self, x: Data) -> IndexedArray:
        """A result or a variable of the program, in its shortest form."""
        x = self.constant(x)
        entry = shortest(self.nodes.merged(self.softmaxes.rewritten(x.entry)))
        if entry.is_Mul and indices(entry):  # which gives each sum its usual sign
            entry = sp.Mul(*factors(entry))
        return IndexedArray(entry, x.shape, x.dtype)

    def _array(self, entry: Expr, of: ArrayType) -> IndexedArray:
        """The array with this entry. A large entry becomes a node, to stop expression swell."""
        # Squared again and again, an exact number would fill the memory.
        huge = [n for n in entry.atoms(sp.Rational) if max(abs(n.p), n.q) > 10**30]
        entry = entry.xreplace({n: sp.Float(n, 30) for n in huge})
        if _is_large(entry):
            entry = shortest(entry)
        if _is_large(entry):
            entry = self.nodes.define("group", entry)
        return IndexedArray(entry, of.shape, of.dtype)

    def _map(self, kind: type[Operation], form: Form, args: Args, result: ArrayType) -> Data:
        at = axes(result.shape)
        if kind is arithmetic.ChainDivide and (key := self._maximum_with_ties(args[1].entry)):
            share = self.optional.factor(key) * args[0].at(at)
            return self._array(form(share, args[1].at(at)), result)
        if kind is comparison.Where and self.were_symmetric:
            half = self.half_lower_of_symmetric(*(x.at(at) for x in args))
            if half is not None:
                return self._array(half, result)
        for x in args if kind not in _ARITHMETIC else ():
            if _nesting(x.entry) > 1 or _is_radicand(kind, x.entry):
                # In place, so that later uses share the node.
                x.entry = self.nodes.define("group", x.entry)
        entry = form(*(x.at(at) for x in args))
        if kind is arithmetic.Add and self.were_symmetric:
            entry = self.optional.without_needless(entry)
        if kind is arithmetic.Divide and _is_mean(*(x.entry for x in args)):
            entry = self.nodes.define("group", entry)  # so that `x - mean(x)` stays as it is
        return self._array(entry, result)

    def _maximum_with_ties(self, x: Expr) -> int | None:
        """The key of the maximum whose ties `x` counts. Its derivative is divided by `x`."""
        is_sum = type(x) is Entry and x.node.role == "sum"
        if not (is_sum and step_functions.counts_ties(x.node.body, *x.node.bound)):
            return None
        return self._maxima.get(max(x.node.body.atoms(ArrayNode), key=lambda node: node.serial))

    def _apply_astype(self, op: conversion.Astype, x: IndexedArray) -> IndexedArray:
        if op.dtype.kind == "b":
            return self.not_equal(x, 0)
        entry = truncated(x.entry) if op.dtype.kind in "iu" and x.dtype.kind == "f" else x.entry
        return IndexedArray(entry, x.shape, op.dtype)

    def _apply_arange(self, op: Operation) -> IndexedArray:
        of = op.infer()
        return IndexedArray(axes(of.shape)[0], of.shape, of.dtype)

    # Layout.

    def _apply_broadcast(self, op: layout.Broadcast, x: IndexedArray) -> IndexedArray:
        return IndexedArray(x.at(axes(op.shape)), op.shape, x.dtype)

    def _apply_permute(self, op: layout.Permute, x: IndexedArray) -> IndexedArray:
        of = op.infer(type_of(x))
        at = axes(of.shape)
        return IndexedArray(x.at([at[k] for k in op.inverse.axes]), of.shape, x.dtype)

    def _apply_reshape(self, op: layout.Reshape, x: IndexedArray) -> IndexedArray:
        at, positions = axes(op.shape), [sp.S.Zero] * len(x.shape)
        for sources, targets in reshape_groups(x.shape, op.shape):
            whole = RavelIndex([at[k] for k in targets], [at[k].size for k in targets])
            for place, k in enumerate(sources):
                positions[k] = UnravelIndex(whole, [exact(x.shape[j]) for j in sources], place)
        return IndexedArray(self.nodes.after_reshaping(x.at(positions)), op.shape, x.dtype)

    def _apply_slice(self, op: indexing.Slice, x: IndexedArray) -> IndexedArray:
        shape = selected_shape(op.index)
        return IndexedArray(
            self.nodes.after_slicing(x.at(slice_positions(op.index, axes(shape)))), shape, x.dtype
        )

    def _apply_gather(
        self, op: indexing.Gather, x: IndexedArray, *keys: IndexedArray
    ) -> IndexedArray:
        of = op.infer(*map(type_of, (x, *keys)))
        return self._array(x.at(gather_positions(op.axis, x, keys, axes(of.shape))), of)

    def _scattered(
        self, v: Expr, over: Sequence[Expr], positions: Sequence[Expr], shape: Shape
    ) -> Expr:
        """The entry of an array of zeros with `v` added at `positions`, summed over `over`."""
        deltas = map(Delta, axes(shape), positions, map(exact, shape))
        return self.nodes.sum(sp.Mul(v, *deltas), over)

    def _after_write(
        self, op: Data, x: IndexedArray, v: IndexedArray, over: list[Expr], positions: Args
    ) -> IndexedArray:
        new = self._scattered(v.at(over), over, positions, x.shape)
        if op.add or x.entry == 0:
            return self._array(x.entry + new, type_of(x))
        hits = self._scattered(sp.S.One, over, positions, x.shape)
        kept = (
            x.entry * (1 - hits)
            if x.entry.is_real
            else step_functions.where(hits, sp.S.Zero, x.entry)
        )
        return self._array(kept + new, type_of(x))

    def _apply_update(self, op: indexing.Update, x: IndexedArray, v: IndexedArray) -> IndexedArray:
        over = axes(selected_shape(op.index), _FIRST_BOUND)
        return self._after_write(op, x, v, over, slice_positions(op.index, over))

    def _apply_scatter(
        self, op: indexing.Scatter, x: IndexedArray, v: IndexedArray, *keys: IndexedArray
    ) -> IndexedArray:
        middle = self.add_all(keys).shape
        over = axes((*x.shape[: op.axis], *middle, *x.shape[op.axis + len(keys) :]), _FIRST_BOUND)
        positions = gather_positions(op.axis, x, keys, over)
        if op.add or {i for i in over if type(i) is IndexSymbol} <= set(positions):
            return self._after_write(op, x, v, over, positions)
        if indices(value := v.at(over)):
            raise UnsupportedError(
                "a formula cannot tell which of several writes to one element is the last",
                "Accumulate with np.add.at, or choose with np.where.",
            )
        hits = self._scattered(sp.S.One, over, positions, x.shape)
        return self._array(step_functions.where(hits, value, x.entry), type_of(x))

    def _apply_concat(self, op: layout.Concat, *xs: IndexedArray) -> IndexedArray:
        of, start, terms = op.infer(*map(type_of, xs)), sp.S.Zero, []
        for x in xs:
            over = axes(x.shape, _FIRST_BOUND)
            positions = [i + start if k == op.axis else i for k, i in enumerate(over)]
            terms.append(self._scattered(x.at(over), over, positions, of.shape))
            start += exact(x.shape[op.axis])
        return self._array(sp.Add(*terms), of)

    # Reductions and products.

    def _apply_reduction(self, op: reductions.Reduction, x: IndexedArray) -> IndexedArray:
        of, role = op.infer(type_of(x)), _ROLES[type(op)]
        if role in ("max", "min") and type(x.entry) is not Entry:
            x.entry = self.nodes.define("group", x.entry)  # so that x == max(x) survives rounding
        spare, at = axes(x.shape, _FIRST_BOUND), axes(of.shape)
        kept = iter([i for k, i in enumerate(at) if not (op.keepdims and k in op.axes)])
        entry = x.at([i if k in op.axes else next(kept) for k, i in enumerate(spare)])
        over = [spare[k] for k in op.axes if type(spare[k]) is IndexSymbol]
        if role == "sum":
            return self._array(self.nodes.sum(entry, over), of)
        for i in reversed(over):
            if role != "prod" and (end := step_functions.extreme_of_sorted(entry, i, role)):
                return IndexedArray(end, of.shape, of.dtype)
            entry = self.nodes.define(role, entry, [i])
            self._maxima.setdefault(entry.node, self.applied)
        return IndexedArray(entry, of.shape, of.dtype)

    def _apply_cumsum(self, op: Operation, x: IndexedArray) -> IndexedArray:
        *stack, i = axes(x.shape)
        k = index(_FIRST_BOUND, exact(x.shape[-1]))
        earlier = step_functions.step(i - k, 0, 1, 1)
        return self._array(
            self.nodes.sum(step_functions.chain(earlier, x.at([*stack, k])), [k]), type_of(x)
        )

    def _apply_cumprod(self, op: Operation, x: IndexedArray) -> IndexedArray:
        *stack, i = axes(x.shape)
        k = index(_FIRST_BOUND, exact(x.shape[-1]))
        factor = step_functions.StepFunction(i - k, sp.S.One, *[x.at([*stack, k])] * 2)
        return (
            x
            if x.shape[-1] == 1
            else IndexedArray(self.nodes.define("prod", factor, [k]), x.shape, x.dtype)
        )

    def _apply_matmul(self, op: Operation, a: IndexedArray, b: IndexedArray) -> IndexedArray:
        of = op.infer(type_of(a), type_of(b))
        stack, k = axes(of.shape), index(_FIRST_BOUND, exact(a.shape[-1]))
        column = [stack.pop()] if len(b.shape) > 1 else []
        row = [stack.pop()] if len(a.shape) > 1 else []
        left, right = a.at([*stack, *row, k]), b.at([*stack, k, *column])
        term = left * right if type(op) is products.Matmul else step_functions.chain(left, right)
        return self._array(self.nodes.sum(term, [k]), of)

    def _apply_det(self, op: Operation, a: IndexedArray) -> IndexedArray:
        of = op.infer(type_of(a))
        over = axes(a.shape[-2:], _FIRST_BOUND)
        entry = a.at([*axes(of.shape), *over])
        return self._array(entry if a.shape[-1] == 1 else self.nodes.define("det", entry, over), of)

    def _apply_inv(self, op: Operation, a: IndexedArray) -> IndexedArray:
        of, at = op.infer(type_of(a)), axes(a.shape)
        if a.shape[-1] == 1:
            return self._array(1 / a.entry, of)
        return self._array(self.nodes.inverse(shortest(a.entry), *at[-2:]), of)

    _rules: ClassVar[Rules] = {
        **Factorisations._rules,
        **dict.fromkeys(_ROLES, _apply_reduction),
        **dict.fromkeys((products.Matmul, products.ChainMatmul), _apply_matmul),
        conversion.Astype: _apply_astype,
        layout.Arange: _apply_arange,
        layout.Broadcast: _apply_broadcast,
        layout.Permute: _apply_permute,
        layout.Reshape: _apply_reshape,
        layout.Concat: _apply_concat,
        indexing.Slice: _apply_slice,
        indexing.Gather: _apply_gather,
        indexing.Update: _apply_update,
        indexing.Scatter: _apply_scatter,
        accumulations.Cumsum: _apply_cumsum,
        accumulations.Cumprod: _apply_cumprod,
        determinants.Det: _apply_det,
        solving.Inv: _apply_inv,
    }


def _is_mean(total: Expr, size: Expr) -> bool:
    return type(total) is Entry and total.node.role == "sum" and total.node.bound[0].size == size


def _is_radicand(kind: type[Operation], x: Expr) -> bool:
    """Whether `x` is like the variance in `sqrt(var + eps)`, and is best not multiplied out."""
    return (
        kind is analytic.Sqrt and x.is_Add and any(e.node.role != "given" for e in x.atoms(Entry))
    )


def _nesting(x: Expr) -> int:
    """The depth to which function calls are nested in `x`."""
    return 0 if type(x) is Entry else x.is_Function + max(map(_nesting, x.args), default=0)


def _is_large(x: Expr) -> bool:
    if x.is_Add and sum(bool(indices(term)) for term in x.args) > 4 and not x.has(Delta):
        return True
    parts: list[Expr] = []
    pending = [x]
    while pending and len(parts) <= _MOST_PARTS:
        parts.append(pending.pop())
        pending += () if type(parts[-1]) in (Entry, Delta) else parts[-1].args
    return len(parts) > _MOST_PARTS or len(set(parts)) > _MOST_DISTINCT_PARTS
