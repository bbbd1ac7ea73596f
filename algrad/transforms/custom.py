"""Derivatives that the user states: a rule for either mode, or none at all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from inspect import signature

import numpy as np

from algrad.algebra import hooks, trees
from algrad.algebra.arraytype import ArrayType, Data, shape_of, type_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args, Operation, or_zeros
from algrad.algebra.protocols import Algebra
from algrad.algebra.tables import is_table, is_tracked_table
from algrad.algebra.trees import Tree
from algrad.backends.eval import NUMPY
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import owner
from algrad.control.callback import Callback
from algrad.control.custom import CustomJvp, CustomVjp
from algrad.control.opaque import is_opaque, result_types
from algrad.control.staged import select, split, strong_type, unselect
from algrad.errors import NeedsDataError, ShapeError, UsageError
from algrad.transforms.arguments import Function, places, protected, result_leaves
from algrad.transforms.control import NumericLeaves
from algrad.transforms.wrappers import Wrapper


def stop_gradient(x: Tree) -> Tree:
    """Treat `x` as a constant.

    :param x: a number, an array or a tree of them.
    :returns: the same contents, through which no derivative of any order flows.

    >>> import algrad as ag
    >>> float(ag.grad(lambda x: x * stop_gradient(x))(3.0))
    3.0
    """
    return trees.tree_map(lambda y: y.algebra.stop_gradient(y) if is_value(y) else y, x)


class _CustomCall:
    """One call of a function with a custom rule, between trees and flat lists."""

    def __init__(self, f: Function, args: Sequence[Tree], nondiff_argnums: Sequence[int]) -> None:
        self.f, self.args, self.label = f, args, getattr(f, "__name__", "")
        fixed = places(nondiff_argnums, len(args), "nondiff_argnums")
        self.active = [i for i in range(len(args)) if i not in fixed]
        self.given = tuple(args[i] for i in self.active)
        self.inputs = NumericLeaves(trees.without_labels(self.given, is_tracked_table))
        # A rule may run after the trace that owns a value has ended. So values among the nondiff
        # arguments cannot be captured, and follow the other leaves as arguments of the operation.
        self._fixed = sorted(fixed)
        self._nondiff = NumericLeaves(tuple(args[i] for i in self._fixed))
        self._is_value = [is_value(x) for x in self._nondiff.leaves]
        self.count = len(self.inputs.leaves)
        self.leaves = self.inputs.leaves + select(self._nondiff.leaves, self._is_value)
        self._types: list[ArrayType] | None = None

    def trees(self, leaves: Args) -> Tree:
        arrays = self.inputs([protected(x) for x in leaves[: self.count]])
        return trees.with_labels(arrays, self.given, is_tracked_table)

    def nondiff_args(self, values: Args) -> Tree:
        if not values:
            return [self.args[i] for i in self._fixed]
        pairs = zip(unselect(values, self._is_value), self._nondiff.leaves)
        return self._nondiff([old if new is None else protected(new) for new, old in pairs])

    def all_args(self, leaves: Args) -> list[Tree]:
        given = *self.trees(leaves), *self.nondiff_args(leaves[self.count :])
        by_place = dict(zip(self.active + self._fixed, given))
        return [by_place[i] for i in range(len(self.args))]

    def results(self, g: Algebra, result: Tree) -> list[Data]:
        ys, self.structure = result_leaves(result)
        self.tables = [y if is_table(y) else None for y in trees.flatten_to_tables(result)[0]]
        self._types = list(map(strong_type, ys))
        return [g.copy(unboxed(y)) for y in ys]

    def like_results(self, ys: Iterable[Data]) -> Tree:
        ys = [
            y if table is None else hooks.relabelled(table, y) for y, table in zip(ys, self.tables)
        ]
        return trees.unflatten(self.structure, ys)

    def primal(self, g: Algebra, *leaves: Data) -> Args:
        try:
            return self._run(g, *leaves)
        except Exception as error:
            return self.called_back(g, error, partial(self._run, NUMPY), leaves)

    def _run(self, g: Algebra, *leaves: Data) -> Args:
        return self.results(g, self.f(*self.all_args(leaves)))

    def result_types(self, error: Exception) -> list[ArrayType]:
        return self._types or result_types(self.label, self._run, self.leaves, error)

    def called_back(
        self,
        g: Algebra,
        error: Exception,
        function: Callable[..., Args],
        args: Args,
        likes: Callable[[Exception], Args] | None = None,
    ) -> Args:
        """The results of a function that raised `error` on values, from a run on real arrays.

        They have the types of the call's results, or of what `likes` gives.
        """
        if not is_opaque(error, args, self.leaves[self.count :]):
            raise error
        types = list(map(strong_type, (likes or self.result_types)(error)))
        return list(g.bind(Callback(self.label, function, types), *args))


class _Customised(Wrapper):
    def __init__(self, f: Function, nondiff_argnums: Sequence[int] = ()) -> None:
        super().__init__(f)
        self._f, self._nondiff_argnums = f, nondiff_argnums
        self._rules: Sequence[Function] = ()

    def __call__(self, *args: Tree, **options: Tree) -> Tree:
        if not any(map(is_value, trees.leaves_of((args, options)))):
            return self._f(*args, **options)
        bound = signature(self._f).bind(*args, **options)
        bound.apply_defaults()
        if bound.kwargs:
            self._given_rules()
            raise UsageError("a function with a custom rule cannot have keyword-only arguments")
        call = _CustomCall(self._f, bound.args, self._nondiff_argnums)
        ys = owner(*call.leaves).bind(self._operation(call), *call.leaves)
        return call.like_results(ys)

    def _operation(self, call: _CustomCall) -> Operation:
        raise NotImplementedError

    def _given_rules(self) -> Sequence[Function]:
        if not self._rules:
            kind = type(self).__name__
            raise UsageError(f"this {kind} has no rule yet", f"Call its .def{kind[-3:]} first.")
        return self._rules


class custom_vjp(_Customised):
    """A function with a reverse-mode rule of your own. Forward mode uses its transpose.

    Use it as a decorator, and then give the rules to `defvjp`. The result is called as `f` is.

    The function and its rules may be code that algrad cannot see into. Under `jit` and `vmap` they
    are then called back with real arrays, and serve first derivatives in reverse mode.

    :param f: the function. It must get every value that is differentiated as an argument.
    :param nondiff_argnums: the positions of arguments that have no derivative, such as functions
        and settings. The backward rule gets these first.

    >>> import algrad as ag, numpy as np
    >>> clipped = custom_vjp(lambda x: x)
    >>> clipped.defvjp(lambda x: (x, None), lambda _, cotangent: (np.clip(cotangent, -1, 1),))
    >>> float(ag.grad(lambda x: 5 * clipped(x))(2.0))
    1.0
    """

    def defvjp(self, fwd: Function, bwd: Function) -> None:
        """Set the rules for the forward and the backward pass.

        :param fwd: a function with the parameters of `f`. It gives `(result, residuals)`, where
            `residuals` is whatever `bwd` will need.
        :param bwd: a function of `(*nondiff_args, residuals, cotangent)`. It gives a tuple with a
            cotangent, or None for zero, for each of the other arguments.
        """
        self._rules = fwd, bwd

    def _operation(self, call: _CustomCall) -> Operation:
        rules = _VjpRules(call, self._given_rules)
        return CustomVjp(
            call.primal,
            len(call.leaves),
            rules.forward,
            rules.backward,
            label=call.label,
            differentiated=call.count,
        )


class _VjpRules:
    """`fwd` and `bwd` for one call, as functions of flat lists.

    If `fwd` needs real arrays, its residuals may be any objects, which a program cannot carry. So
    the arguments are saved in their place, and `fwd` runs again unless it has just run on those.
    """

    def __init__(self, call: _CustomCall, rules: Callable[[], Sequence[Function]]) -> None:
        self._call, self._rules = call, rules
        self._types = [type_of(x) for x in call.inputs.leaves]
        self._latest: dict[tuple[bytes, ...], Tree] = {}

    def forward(self, g: Algebra, *leaves: Data) -> tuple[Args, Tree]:
        self._rules()
        try:
            return self._forward(g, leaves)
        except Exception as error:
            ys = self._call.called_back(g, error, self._forward_on_arrays, leaves)
            return ys, [g.copy(x) for x in leaves]

    def backward(self, g: Algebra, saved: Tree, cotangents: Args) -> Args:
        leaves, structure = trees.flatten((saved, cotangents))
        is_given = list(map(is_value, leaves))
        others = [None if flag else x for x, flag in zip(leaves, is_given)]

        def on_arrays(*xs: Data) -> Args:
            pairs = zip(unselect(xs, is_given), others)
            saved, seeds = trees.unflatten(structure, [y if x is None else x for x, y in pairs])
            found = self._backward(self._residuals(saved) if type(saved) is list else saved, seeds)
            return [or_zeros(NUMPY, c, like) for c, like in zip(found, self._types)]

        error: Exception = NeedsDataError(f"the rules of {self._call.label} need real arrays")
        if type(saved) is not list:
            try:
                return self._backward(saved, cotangents)
            except Exception as raised:
                error = raised
        values = select(leaves, is_given)
        found = self._call.called_back(g, error, on_arrays, values, lambda _: self._types)
        return [*found, *[None] * (len(self._call.leaves) - len(found))]

    def _forward(self, g: Algebra, leaves: Args) -> tuple[Args, Tree]:
        call, (fwd, _) = self._call, self._rules()
        result, residuals = _pair(fwd(*call.all_args(leaves)), "fwd", "result, residuals")
        saved = residuals, leaves[call.count :]
        return call.results(g, result), trees.tree_map(lambda x: g.copy(unboxed(x)), saved)

    def _forward_on_arrays(self, *leaves: Data) -> Args:
        ys, saved = self._forward(NUMPY, leaves)
        self._latest = {_bytes_of(leaves): saved}
        return ys

    def _residuals(self, leaves: Args) -> Tree:
        return self._latest.pop(_bytes_of(leaves), None) or self._forward(NUMPY, leaves)[1]

    def _backward(self, saved: Tree, cotangents: Args) -> Args:
        call, (_, bwd), (residuals, nondiff) = self._call, self._rules(), saved
        seed = call.like_results(map(protected, cotangents))
        found = bwd(*call.nondiff_args(nondiff), trees.tree_map(protected, residuals), seed)
        if not isinstance(found, tuple | list) or len(found) != len(call.active):
            raise UsageError(f"bwd must return a tuple of {len(call.active)} cotangents")
        leaves = []
        for i, tree in zip(call.active, found):
            originals, structure = trees.flatten_to_tables(call.args[i])
            absent = [None] * len(originals)
            each = absent if tree is None else trees.leaves_like(structure, tree, "a cotangent")
            kept = [trees.is_numeric(x) or is_tracked_table(x) for x in originals]
            leaves += _unlabelled(select(each, kept), select(originals, kept))
        return _fitting(leaves, self._types, "a cotangent from bwd") + [None] * len(nondiff)


def _bytes_of(xs: Args) -> tuple[bytes, ...]:
    return tuple(np.asarray(x).tobytes() for x in xs)


class custom_jvp(_Customised):
    """A function with a forward-mode rule of your own. Reverse mode uses its transpose.

    Use it as a decorator, and then give the rule to `defjvp`. The result is called as `f` is.

    :param f: the function. It must get every value that is differentiated as an argument.
    :param nondiff_argnums: the positions of arguments that have no derivative, such as functions
        and settings. The rule gets these first.

    >>> import algrad as ag, numpy as np
    >>> rounded = custom_jvp(lambda x: np.floor(x))
    >>> _ = rounded.defjvp(lambda xs, tangents: (rounded(*xs), tangents[0]))
    >>> float(ag.grad(rounded)(2.5))
    1.0
    """

    def defjvp(self, rule: Function) -> Function:
        """Set the rule. This method can be used as a decorator.

        :param rule: a function of `(*nondiff_args, primals, tangents)`, where `primals` is the
            tuple of the other arguments. It gives `(result, tangent)`, and must be linear in
            `tangents`.
        :returns: `rule`.
        """
        self._rules = (rule,)
        return rule

    def _operation(self, call: _CustomCall) -> Operation:
        def run(g: Algebra, leaves: Args, tangents: Args) -> tuple[Args, Args]:
            nondiff = call.nondiff_args(leaves[call.count :])
            pair = self._given_rules()[0](*nondiff, call.trees(leaves), call.trees(tangents))
            result, tangent = _pair(pair, "the rule", "result, tangent")
            ys = call.results(g, result)
            d_ys = trees.leaves_like(call.structure, tangent, "the rule's tangent")
            return ys, _fitting(_unlabelled(d_ys, call.tables), ys, "the rule's tangent")

        def on_arrays(*xs: Data) -> Args:
            ys, d_ys = run(NUMPY, *split(xs, len(call.leaves)))
            return *ys, *(or_zeros(NUMPY, t, y) for t, y in zip(d_ys, ys))

        def rule(g: Algebra, leaves: Args, tangents: Args) -> tuple[Args, Args]:
            self._given_rules()
            try:
                return run(g, leaves, tangents)
            except Exception as error:
                args = *leaves, *tangents
                ys = call.called_back(g, error, on_arrays, args, lambda e: call.result_types(e) * 2)
                return ys[: len(ys) // 2], ys[len(ys) // 2 :]

        return CustomJvp(
            call.primal, len(call.leaves), rule, label=call.label, differentiated=call.count
        )


def _pair(result: Tree, who: str, what: str) -> tuple[Tree, Tree]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        raise UsageError(f"{who} must return a pair: ({what})")
    return result[0], result[1]


def _unlabelled(derivatives: Args, primals: Args) -> list[Data]:
    return [hooks.in_order_of(d, x) if is_table(d) else d for d, x in zip(derivatives, primals)]


def _fitting(derivatives: Args, primals: Args, what: str) -> list[Data]:
    for d, x in zip(derivatives, primals):
        if d is not None and shape_of(d) != shape_of(x):
            raise ShapeError(f"{what} must be like {type_of(x)}, but it is {type_of(d)}")
    return [unboxed(d) for d in derivatives]
