"""What the batching rules of loops and branches share.

A loop's counter is the same for every example, and so is a branch on it. Giving it a batch axis
would run both sides of that branch, so the rules first find what really differs between examples.
"""

from __future__ import annotations

from algrad.algebra.arraytype import Data, dtype_of, shape_of
from algrad.algebra.operation import Args, Call, Elementwise, Flags, Linear, is_builtin
from algrad.algebra.operations.arithmetic import Pow
from algrad.algebra.operations.indexing import Update
from algrad.algebra.operations.products import Matmul
from algrad.algebra.operations.reductions import Reduction
from algrad.algebra.program import Instruction, Program, Var
from algrad.algebra.protocols import Algebra
from algrad.backends.drivers import vmap_flat
from algrad.shapes.sizes import Dim

_TOTAL = Elementwise, Linear, Matmul, Reduction, Update  # defined for all contents


def batched_variables(program: Program, batched: Flags) -> set[Var]:
    """Those that depend on a batched input."""
    found = {x for x, flag in zip(program.inputs, batched) if flag}
    for step in program.instructions:
        flags = [type(x) is Var and x in found for x in step.args]
        if any(flags):
            some = isinstance(step.op, Call) and step.op.batched_results(flags)
            found.update(y for i, y in enumerate(step.results) if not some or some[i])
    return found


def batched_outputs(program: Program, batched: Flags) -> list[bool]:
    """Which outputs depend on a batched input."""
    found = batched_variables(program, batched)
    return [type(y) is Var and y in found for y in program.outputs]


def batched_carry(body: Program, carry: Flags, others: Flags) -> list[bool]:
    """Which carried values are batched after any number of passes: a fixed point."""
    flags = [bool(flag) for flag in carry]
    while True:
        after = [a or b for a, b in zip(flags, batched_outputs(body, [*flags, *others]))]
        if after == flags:
            return flags
        flags = after


def run_batched(
    g: Algebra, program: Program, args: Args, batched: Flags, size: Dim, results: Flags
) -> list[Data]:
    """The program's outputs for a batch, in the dtypes that it was traced with."""
    ys = vmap_flat(g, program.run, args, batched, size, results)
    return [g.astype(y, dtype_of(like)) for y, like in zip(ys, program.outputs)]


def is_total(program: Program) -> bool:
    """Whether it finishes without an error on any contents, unlike a loop, an index or a solve."""
    return all(map(always_finishes, program.instructions))


def always_finishes(step: Instruction) -> bool:
    is_integer_power = type(step.op) is Pow and step.results[0].dtype.kind != "f"
    return is_builtin(step.op) and isinstance(step.op, _TOTAL) and not is_integer_power


def where_rows(g: Algebra, mask: Data, a: Data, b: Data) -> Data:
    """The rows of `a` for the examples in `mask`, and those of `b` for the others."""
    return g.where(g.reshape(mask, (*shape_of(mask), *[1] * len(shape_of(a)[1:]))), a, b)


def for_active_examples(
    g: Algebra, program: Program, mask: Data, args: Args, batched: Flags
) -> Args:
    """Arguments on which `program` is safe to run, if the mask has at least one example.

    An example outside the mask gets the arguments of one inside it. The program then sees only
    what a loop over the examples would give it, and cannot raise or hang on anything else.
    """
    (size,) = shape_of(mask)
    if is_total(program) or size == 0:
        return args
    positions = g.arange(size)
    sources = g.where(mask, positions, g.max(g.where(mask, positions, 0)))
    return [g.getitem(x, sources) if flag else x for x, flag in zip(args, batched)]


def any_of(g: Algebra, mask: Data) -> Data:
    return g.greater(g.sum(mask), 0)
