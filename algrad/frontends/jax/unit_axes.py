"""Undoes the unit axes that `jax.numpy` adds, which a lint would take to be deliberate."""

from collections.abc import Mapping

from jax.extend import core

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Args
from algrad.frontends.jax.rules import ELEMENTWISE

_REDUCTIONS = frozenset({"reduce_sum", "reduce_max", "reduce_min"})


def added_axes(jaxpr: Data, places: Args, uses: Mapping[Data, int]) -> tuple[set[Data], set[Data]]:
    """The results of the broadcasts to skip, and of the reductions to keep the axes of."""
    made = {v: (eqn, place) for eqn, place in zip(jaxpr.eqns, places) for v in eqn.outvars}
    promoted, restored, keeps_axes = set[Data](), set[Data](), set[Data]()
    for eqn, place in zip(jaxpr.eqns, places):
        operands = [v for v in eqn.invars if isinstance(v, core.Var)]
        for v in operands:
            if uses[v] != 1 or v not in made or made[v][1] != place:
                continue
            ranks = (w.aval.ndim for w in operands if w is not v and w not in promoted)
            if _promotes_rank(made[v][0], eqn) and v.aval.ndim in ranks:
                promoted.add(v)
            elif _restores_axes(made[v][0], eqn):
                restored.add(eqn.outvars[0])
                keeps_axes.add(v)
    return promoted | restored, keeps_axes


def _promotes_rank(first: Data, second: Data) -> bool:
    """Whether the first equation only gives an operand of the second some leading unit axes."""
    if first.primitive.name != "broadcast_in_dim" or second.primitive.name not in ELEMENTWISE:
        return False
    old, new = first.invars[0].aval.shape, first.outvars[0].aval.shape
    return bool(new == (1,) * (len(new) - len(old)) + old)


def _restores_axes(first: Data, second: Data) -> bool:
    """Whether the two equations are a reduction with `keepdims=True`."""
    if first.primitive.name not in _REDUCTIONS or second.primitive.name != "broadcast_in_dim":
        return False
    old, axes = first.invars[0].aval.shape, first.params["axes"]
    kept = tuple(i for i in range(len(old)) if i not in axes)
    shape = tuple(1 if i in axes else n for i, n in enumerate(old))
    return (second.outvars[0].aval.shape, (*second.params["broadcast_dimensions"],)) == (
        shape,
        kept,
    )
