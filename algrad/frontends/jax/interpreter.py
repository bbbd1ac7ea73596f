"""Runs a jaxpr on algrad's values, with each equation at the line that it was traced from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial

import jax
import numpy as np
from jax.extend import core

from algrad.algebra.arraytype import ArrayType, Data, DType
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import owner
from algrad.control.staged import select, split, unselect
from algrad.errors import Location, UnsupportedError, located
from algrad.frontends.jax import internals
from algrad.frontends.jax.indexing import RULES as INDEXING_RULES
from algrad.frontends.jax.rules import ELEMENTWISE, FUNCTIONS, RULES
from algrad.frontends.jax.sizes import DimensionVariables
from algrad.frontends.jax.unit_axes import added_axes
from algrad.frontends.translation.library_call import Function, LibraryCall
from algrad.frontends.translation.observer import BATCH_NORM, Observer
from algrad.numpy.operands import operand
from algrad.shapes.sizes import Size
from algrad.transforms.control import checkpoint, cond, scan, while_loop
from algrad.transforms.custom import custom_jvp, custom_vjp

_LARGEST_CONSTANT = 1024  # elements, that a dry run computes
_CALLS = frozenset({"jit", "pjit", "closed_call", "core_call", "remat2", "checkpoint"})
_CUSTOM = frozenset({"custom_jvp_call", "custom_vjp_call"})
_LINTED = ELEMENTWISE | {"reshape"}
_RULES = RULES | INDEXING_RULES


def is_key(x: Data) -> bool:
    return bool(jax.dtypes.issubdtype(x.dtype, jax.dtypes.prng_key))


def numpy_dtype(dtype: Data, is_dry: bool) -> DType:
    """NumPy has no bfloat16, so where only shapes and bytes matter, float16 stands for it."""
    if dtype == jax.numpy.bfloat16 and is_dry:
        return np.dtype(np.float16)
    if dtype == jax.dtypes.float0:  # the tangent of an integer, which holds nothing
        return np.dtype(bool)
    if np.dtype(dtype).kind not in "biufc":
        raise UnsupportedError(f"NumPy has no {dtype}", "Use float32.")
    return np.dtype(dtype)


class JaxLibrary:
    """JAX, as a `LibraryCall` needs it."""

    def __init__(self) -> None:
        self._is_wide = bool(jax.config.jax_enable_x64)

    def precision(self) -> AbstractContextManager[None]:
        """The precision of the trace, for what runs later, such as a backward pass."""
        context: AbstractContextManager[None] = jax.enable_x64(self._is_wide)
        return context

    def call(self, function: Function, arrays: Args) -> Args:
        with self.precision():
            return [np.asarray(y) for y in function(*map(jax.numpy.asarray, arrays))]

    def vjp(self, function: Function, args: Args, cotangents: Args) -> Args:
        found: Args = jax.vjp(function, *args)[1](list(cotangents))
        return found


class JaxprInterpreter:
    def __init__(self, variables: DimensionVariables, observer: Observer) -> None:
        self._variables, self._observer, self._dry = variables, observer, observer.dry
        self._library = JaxLibrary()

    def type_of(self, aval: Data) -> ArrayType:
        """A random key is held as its data, which has a last axis of its own."""
        aval = jax.eval_shape(jax.random.key_data, aval) if is_key(aval) else aval
        return ArrayType(
            self._variables.shape(aval.shape), numpy_dtype(aval.dtype, bool(self._dry))
        )

    def _constant(self, x: Data, aval: Data) -> Data:
        of = self.type_of(aval)
        if self._dry and (is_key(aval) or (of.shape and (of.dtype.kind in "fc" or of.size > 8))):
            return self._dry.variable(of)
        with np.errstate(over="ignore"):
            return np.asarray(jax.random.key_data(x) if is_key(aval) else x).astype(
                of.dtype, copy=False
            )[()]

    def run(self, closed: Data, *args: Data, at: Location | None = None) -> list[Data]:
        """The results of a jaxpr. If `at` is given, all its equations belong to that place."""
        jaxpr, constants = internals.opened(closed)
        values = {v: self._constant(x, v.aval) for v, x in zip(jaxpr.constvars, constants)}
        values |= {v: self._fitted(x, v.aval) for v, x in zip(jaxpr.invars, args)}
        every = [*(v for eqn in jaxpr.eqns for v in eqn.invars), *jaxpr.outvars]
        uses = Counter(v for v in every if isinstance(v, core.Var))
        places = [at or internals.location_of(eqn) for eqn in jaxpr.eqns]
        implicit, keeps_axes = added_axes(jaxpr, places, uses)

        def read(v: Data) -> Data:
            if isinstance(v, core.Literal):
                return self._constant(v.val, v.aval)
            uses[v] -= 1
            return values[v] if uses[v] else values.pop(v)

        for eqn, place in zip(jaxpr.eqns, places):
            xs = list(map(read, eqn.invars))
            if eqn.outvars and eqn.outvars[0] in implicit:
                values[eqn.outvars[0]] = xs.pop()
                continue
            with located(place):
                apply = self._apply_batch_norm if self._is_batch_norm(eqn) else self._apply
                ys = apply(eqn, xs, place, bool(eqn.outvars) and eqn.outvars[0] in keeps_axes)
                values |= {v: self._fitted(y, v.aval) for v, y in zip(eqn.outvars, ys) if uses[v]}
            del xs, ys  # a dry run counts the memory that is held
        return list(map(read, jaxpr.outvars))

    def _fitted(self, x: Data, aval: Data) -> Data:
        x, dtype = unboxed(operand(x)), self.type_of(aval).dtype
        return x if x.dtype == dtype else owner(x).astype(x, dtype)

    def _is_batch_norm(self, eqn: Data) -> bool:
        names = (code.co_qualname for code, _ in internals.frames_of(eqn))
        return bool(self._dry) and any(map(BATCH_NORM.search, names))

    def _apply_batch_norm(self, *args: Data) -> Args:
        """`_apply`, under the name by which a dry run knows that examples are mixed on purpose."""
        return self._apply(*args)

    def _apply(self, eqn: Data, xs: Args, place: Location | None, keepdims: bool) -> Args:
        name, params = eqn.primitive.name, eqn.params
        has_keys = any(is_key(v.aval) for v in (*eqn.invars, *eqn.outvars))
        if name in _CALLS or name in _CUSTOM:
            return self._call(eqn, xs, place, has_keys)
        if name in ("scan", "while", "cond"):
            results: Args = getattr(self, f"_{name}")(xs, **params)
            return results
        if self._dry and any(self._is_large(v.aval) for v in eqn.outvars):
            xs = xs if any(map(is_value, xs)) else list(map(self._dry.constant, xs))
        if name in _RULES and not has_keys:
            options = {key: self._parameter(x) for key, x in params.items()}
            with self._observer.kernel(linted=name in _LINTED), np.errstate(all="ignore"):
                rule = partial(_RULES[name], **options, **({"keepdims": True} if keepdims else {}))
                is_fused = name == "conv_general_dilated" and params["batch_group_count"] == 1
                ys = self._observer.fused(lambda *xs: rule(*xs), *xs) if is_fused else rule(*xs)
            if ys is not NotImplemented:
                return list(ys) if eqn.primitive.multiple_results else [ys]
        return self._by_library(eqn, xs, name, quietly=has_keys)

    def _is_large(self, aval: Data) -> bool:
        size = self.type_of(aval).size
        return isinstance(size, Size) or size > _LARGEST_CONSTANT

    def _parameter(self, x: Data) -> Data:
        if type(x) in (tuple, list):
            return tuple(map(self._parameter, x))
        if isinstance(x, np.dtype):
            return numpy_dtype(x, bool(self._dry))
        return self._variables.size(x) if jax.export.is_symbolic_dim(x) else x

    def _by_library(self, eqn: Data, xs: Args, name: str, quietly: bool) -> Args:
        def function(*arrays: Data) -> Args:
            avals = (v.aval for v in eqn.invars)
            given = [
                jax.random.wrap_key_data(x, dtype=a.dtype) if is_key(a) else x
                for x, a in zip(arrays, avals)
            ]
            return [
                jax.random.key_data(y) if is_key(y) else y
                for y in internals.as_function(eqn)(*given)
            ]

        if not quietly:
            reason = (
                f"algrad does not know {name}, so its shape is from JAX and its cost is a guess"
            )
            self._observer.note(reason)
        op = LibraryCall(name, self._library, function, [self.type_of(v.aval) for v in eqn.outvars])
        results: Args = (self._dry or owner(*xs)).bind(op, *xs)
        return results

    def _call(self, eqn: Data, xs: Args, place: Location | None, has_keys: bool) -> Args:
        name, closed = eqn.primitive.name, eqn.params.get("jaxpr") or eqn.params["call_jaxpr"]
        label, source = internals.source_of(internals.opened(closed)[0])
        is_jaxs = source.startswith("jax/")
        if is_jaxs and has_keys and source.startswith("jax/_src/random"):
            return self._by_library(eqn, xs, label, quietly=True)
        if source == "jax/_src/numpy/linalg.py" and label in FUNCTIONS:
            ys = FUNCTIONS[label](*xs)
            return list(ys) if isinstance(ys, tuple) else [ys]
        if is_jaxs and label == "_where":  # whose broadcasts are the user's, and so are linted
            cases = [self._fitted(x, eqn.outvars[0].aval) for x in xs[1:]]
            return [owner(xs[0], *cases).where(xs[0], *cases)]
        # All calls of one of JAX's own functions share the first one's trace, and so its lines.
        body = partial(self.run, closed, at=place if is_jaxs else None)
        if name in _CUSTOM and not self._dry:
            return self._with_rule(eqn, body, xs)
        if name in ("remat2", "checkpoint") and self._dry and owner(*xs) is not self._dry:
            results: Args = checkpoint(body)(*xs)
            return results
        if not is_jaxs:
            return body(*xs)
        with self._observer.kernel(linted=False):
            return body(*xs)

    def _with_rule(self, eqn: Data, body: Callable[..., Args], xs: Args) -> Args:
        """A function with a custom rule. JAX applies the rule, and that jaxpr is interpreted."""
        avals = [v.aval for v in eqn.invars]
        active = [i >= eqn.params["num_consts"] and _is_inexact(a) for i, a in enumerate(avals)]
        results = [_is_inexact(v.aval) for v in eqn.outvars]
        fixed = [i for i, flag in enumerate(active) if not flag]

        def merged(others: Args, chosen: Args) -> list[Data]:
            rest = iter(others)
            return [next(rest) if x is None else x for x in unselect(chosen, active)]

        def differentiated(mode: Callable[..., Args], xs: Args, seeds: Args, like: Args) -> Args:
            def both(xs: Args, seeds: Args) -> Args:
                def restricted(*chosen: Data) -> Args:
                    others = [xs[i] for i in fixed]
                    return select(internals.as_function(eqn)(*merged(others, chosen)), results)

                return mode(restricted, select(xs, active), seeds)

            with self._library.precision():
                return self.run(jax.make_jaxpr(both)(avals, like), *xs, *seeds)

        def jvp(*args: Data) -> tuple[Args, Args]:
            xs = merged(args[:-2], args[-2])
            found = differentiated(lambda *a: jax.jvp(*a)[1], xs, args[-1], select(avals, active))
            return with_jvp(*xs), unselect(found, results)

        def vjp(*args: Data) -> Args:
            like = select([v.aval for v in eqn.outvars], results)
            return tuple(
                differentiated(self._library.vjp, args[-2], select(args[-1], results), like)
            )

        if eqn.primitive.name == "custom_jvp_call":
            with_jvp = custom_jvp(lambda *xs: body(*xs), fixed)
            with_jvp.defjvp(jvp)
            return list(with_jvp(*xs))
        with_vjp = custom_vjp(lambda *xs: body(*xs), fixed)
        with_vjp.defvjp(lambda *xs: (with_vjp(*xs), xs), vjp)
        return list(with_vjp(*xs))

    def _scan(self, xs: Args, jaxpr: Data, num_consts: int, num_carry: int, **params: Data) -> Args:
        constants, first, rows = split(xs, num_consts, num_carry)

        def step(carry: Args, row: Args) -> Data:
            return tuple(split(self.run(jaxpr, *constants, *carry, *row), num_carry))

        length: Data = self._variables.size(params["length"])
        last, stacks = scan(step, first, rows, length, params["reverse"])
        return [*last, *stacks]

    def _while(
        self, xs: Args, cond_jaxpr: Data, body_jaxpr: Data, cond_nconsts: int, body_nconsts: int
    ) -> Args:
        for_test, for_body, first = split(xs, cond_nconsts, body_nconsts)
        results: Args = while_loop(
            lambda carry: self.run(cond_jaxpr, *for_test, *carry)[0],
            lambda carry: self.run(body_jaxpr, *for_body, *carry),
            first,
        )
        return results

    def _cond(self, xs: Args, branches: Args, **_: Data) -> Args:
        index, *operands = xs

        def from_branch(i: int, *operands: Data) -> Data:
            branch = partial(self.run, branches[i])
            if i == len(branches) - 1:
                return branch(*operands)
            return cond(index <= i, branch, partial(from_branch, i + 1), *operands)

        results: Args = from_branch(0, *operands)
        return results


def _is_inexact(aval: Data) -> bool:
    return bool(jax.dtypes.issubdtype(aval.dtype, np.inexact))
