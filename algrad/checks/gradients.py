"""Checks a function's derivatives, and finds the operation at fault.

The results are weighted at random and summed. A derivative of that sum along a random direction is
again one number, which both modes and the reference must agree on, and so on for the next order.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.util import find_spec
from numbers import Integral
from typing import Literal, TypeAlias

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import Data, is_inexact, type_of
from algrad.algebra.operation import Args, is_builtin
from algrad.algebra.trees import Tree
from algrad.backends.eval import NUMPY
from algrad.checks.differences import TOLERANCE, contradicting_slope, has_kink
from algrad.checks.tape import RecordedOp, ReplayTape
from algrad.errors import AlgradError, ArgumentError, UnsupportedError
from algrad.transforms.gradients import grad, jvp

Function: TypeAlias = Callable[..., Data]
Reference: TypeAlias = Literal["jax"] | None

_SINGLE_TOLERANCE = 1e-3  # where the function itself rounds to float32
_VISITS = 10  # how many applications of one operation on one line are checked for a fault


def check_gradients(f: Function, *xs: Tree, order: int = 1, reference: Reference = None) -> None:
    """Raise `AssertionError`, with the operation and line at fault, if a derivative is wrong.

    Every mix of forward and reverse mode is checked in double precision, along random directions.

    :param f: a function that returns a number, an array or a tree of them.
    :param xs: the arguments at which to check it. Integers among them are held fixed, unless there
        is nothing else.
    :param order: the highest order of derivative to check.
    :param reference: None to compare with finite differences, or "jax" to have JAX differentiate
        the same operations by its own rules.

    >>> import algrad as ag, numpy as np
    >>> ag.check_gradients(lambda x: np.tanh(x) ** 2, np.array([0.5, 2.0]), order=2)
    >>> ag.check_gradients(lambda x: x * ag.stop_gradient(x), 3.0)  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    AssertionError: stop_gradient ...
    """
    __tracebackhide__ = True
    if not isinstance(order, Integral) or order < 1:
        raise ArgumentError(f"the order must be 1 or more, not {order!r}")
    if reference not in (None, "jax"):
        raise ArgumentError(f"the reference must be None or 'jax', not {reference!r}")
    if reference and not find_spec("jax"):
        raise UnsupportedError("reference='jax' needs JAX", "pip install 'algrad[reference]'")
    total, point = weighted_sum(*_of_floats(f, xs))
    if (mismatch := first_mismatch(total, point, order, reference)) is not None:
        raise AssertionError(_blame(total, point, mismatch, reference))


@dataclass
class Mismatch:
    modes: tuple[str, ...]  # from the innermost derivative outwards
    claimed: float
    expected: float
    kink: bool = False

    def describe(self, reference: Reference) -> str:
        source = "JAX gives" if reference else "finite differences give"
        return (
            f"order {len(self.modes)}, {' over '.join(reversed(self.modes))} mode: along a random "
            f"direction algrad gives {self.claimed:.8g}, and {source} {self.expected:.8g}"
        )


def _of_floats(f: Function, xs: Tree) -> tuple[Function, list[Data]]:
    """`f` as a function of its floating leaves alone, and those leaves."""
    leaves, structure = trees.flatten(trees.with_table_nodes(xs, lambda x: np.ndim(x) == 1))
    numeric = [i for i, x in enumerate(leaves) if trees.is_numeric(x)]
    chosen = [i for i in numeric if is_inexact(leaves[i])] or numeric
    if not chosen:
        raise ArgumentError("check_gradients needs a point: pass it the arguments of the function")

    def flat(*floats: Data) -> Data:
        given = dict(zip(chosen, floats))
        return f(*trees.unflatten(structure, [given.get(i, x) for i, x in enumerate(leaves)]))

    return flat, [getattr(leaves[i], "payload", leaves[i]) for i in chosen]


def weighted_sum(f: Function, xs: Args) -> tuple[Function, list[Data]]:
    """A function of `(*xs, weights)` that sums the finite results of `f`, and that point."""

    def results(*xs: Data) -> Data:
        ys = [y for y in trees.leaves_of(trees.without_labels(f(*xs))) if trees.is_numeric(y)]
        return NUMPY.concat([np.zeros(0), *map(NUMPY.flat, ys)])

    def total(*point: Data) -> Data:
        return _inner(point[-1], NUMPY.where(finite, results(*point[:-1]), 0))

    doubles = [_like(x, np.array(x, complex if np.iscomplexobj(x) else float)) for x in xs]
    with np.errstate(all="ignore"):
        y = results(*map(NUMPY.copy, doubles))
    finite = np.isfinite(y)
    if y.size and not finite.any():
        raise AssertionError("the function is not finite at this point, so it has no derivative")
    # A large result must not drown the others.
    weights = _noise(y, np.random.default_rng(0)) / np.maximum(np.where(finite, abs(y), 1), 1)
    return total, [*doubles, weights]


def first_mismatch(
    total: Function, point: Args, order: int, reference: Reference
) -> Mismatch | None:
    """The lowest-order derivative of a `weighted_sum` that differs from the reference."""
    rng, tape = np.random.default_rng(1), ReplayTape(total, point)
    tolerance = TOLERANCE if tape.is_double else _SINGLE_TOLERANCE
    in_jax = tape.in_jax if reference else None
    level: dict[tuple[str, ...], Function] = {(): total}
    for k in range(order):
        directions = list(_first_directions(point, rng) if k == 0 else _directions(point, rng))
        deeper = {
            (*modes, mode): derive(f)
            for modes, f in level.items()
            for mode, derive in _MODES.items()
        }
        in_jax = in_jax and _jax_derivative(in_jax)
        for direction in directions:
            computed = _evaluate_modes(deeper, [*point, *direction])
            expected = _in_double(in_jax, *point, *direction) if in_jax else None
            for modes, claimed in computed.items():
                along = _along(level[modes[:-1]], point, direction)
                if expected is not None:
                    if not abs(claimed - expected) <= tolerance * abs(expected) + 1e-12:
                        return Mismatch(modes, claimed, expected, has_kink(along))
                elif (estimate := contradicting_slope(along, claimed, tolerance)) is not None:
                    return Mismatch(modes, claimed, estimate, has_kink(along))
        # The direction becomes an argument, as a tangent or cotangent does in a real program.
        level, point = {modes: deeper[modes] for modes in computed}, [*point, *direction]
    return None


def _evaluate_modes(
    derivatives: dict[tuple[str, ...], Function], at: Args
) -> dict[tuple[str, ...], float]:
    """The value of each derivative, except in a mode that the function does not support."""
    computed = {}
    for modes, derivative in derivatives.items():
        try:
            with np.errstate(all="ignore"):
                computed[modes] = float(derivative(*at))
        except UnsupportedError as error:
            refusal = error
    if not computed:
        raise refusal
    return computed


def _forward(f: Function) -> Function:
    return lambda *both: jvp(f, both[: len(both) // 2], both[len(both) // 2 :])[1]


def _reverse(f: Function) -> Function:
    def slope(*both: Data) -> Data:
        n = len(both) // 2
        return NUMPY.add_all(map(_inner, both[n:], grad(f, tuple(range(n)))(*both[:n])))

    return slope


_MODES = {"reverse": _reverse, "forward": _forward}


def _jax_derivative(f: Function) -> Function:
    import jax

    return jax.jit(lambda *both: jax.jvp(f, both[: len(both) // 2], both[len(both) // 2 :])[1])  # type: ignore[no-any-return]


def _in_double(f: Function, *args: Data) -> float:
    import jax

    with jax.enable_x64():
        return float(f(*args))


def _inner(weights: Data, x: Data) -> Data:
    return NUMPY.sum(NUMPY.real(NUMPY.chain(NUMPY.conj(weights), x)))


def _along(f: Function, point: Args, direction: Args) -> Callable[[float], float]:
    return lambda h: float(f(*(_like(x, x + h * v) for x, v in zip(point, direction))))


def _like(x: Data, y: Data) -> Data:
    """`y` as a scalar or as an array, whichever `x` is. With no axes, the two differ in writes."""
    return np.asarray(y) if isinstance(x, np.ndarray) else np.asarray(y)[()]


def _noise(like: Data, rng: np.random.Generator) -> Data:
    """Random numbers that stay clear of zero, so that no element goes untested."""
    size = rng.uniform(0.5, 1.5, np.shape(like))
    if np.iscomplexobj(like):
        return size * np.exp(2j * np.pi * rng.uniform(size=np.shape(like)))
    return size * rng.choice([-1.0, 1.0], np.shape(like))


def _directions(point: Args, rng: np.random.Generator) -> Iterator[list[Data]]:
    yield [_noise(x, rng) for x in point]


def _first_directions(point: Args, rng: np.random.Generator) -> Iterator[list[Data]]:
    """Each argument alone and in proportion to its elements, then all together."""
    still = [np.zeros_like(x)[()] for x in point]
    for i, x in enumerate(point[:-1]):
        scale = np.where(np.isfinite(x) & (x != 0), abs(x), 1)
        yield [*still[:i], _noise(x, rng) * scale, *still[i + 1 :]]
    yield [*(_noise(x, rng) for x in point[:-1]), still[-1]]


def _blame(total: Function, point: Args, mismatch: Mismatch, reference: Reference) -> str:
    """Check each operation alone, at the arguments that it had."""
    visits: Counter[object] = Counter()
    tape = ReplayTape(total, point)
    # Search the likeliest faults first: users' operations, and then custom rules and loops.
    foreign = [step for step in tape.steps if not is_builtin(step.op)]
    for step in (*foreign, *tape.calls, *tape.steps):
        visits[type(step.op), step.location] += 1
        if visits[type(step.op), step.location] <= _VISITS and step.inputs:
            try:
                alone = first_mismatch(
                    *weighted_sum(step, step.inputs), len(mismatch.modes), reference
                )
            except (AlgradError, AssertionError):  # it cannot be checked in isolation
                continue
            if alone is not None:
                return _report(step, alone, reference)
    return (
        f"the derivative is wrong, though each operation alone is right\n  "
        f"{mismatch.describe(reference)}\n  Does the function draw random numbers, keep state, "
        "or branch on a value at this very point?"
    )


def _report(step: RecordedOp, mismatch: Mismatch, reference: Reference) -> str:
    if mismatch.kink:
        verdict = "is not smooth at this point"
        advice = "It has a kink, a tie or an edge of its domain here; check at another point."
    elif not step.op.differentiable:
        verdict = "passes no derivative on, though its result moves with its arguments"
        advice = "If that is meant, check the function without it."
    else:
        verdict = "has a wrong derivative"
        advice = "Look at its rule." if len(mismatch.modes) == 1 else _SECOND_ORDER_ADVICE
    operands = ", ".join(repr(type_of(x)) for x in step.args)
    details = [step.location, f"on {operands}", mismatch.describe(reference), advice]
    name = f"{step.op.name} {getattr(step.op, 'label', '')}".strip()
    return "\n  ".join([f"{name} {verdict}", *map(str, filter(None, details))])


_SECOND_ORDER_ADVICE = (
    "Its rule gives the right value, but cannot itself be differentiated rightly."
)
