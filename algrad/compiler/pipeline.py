"""The compiler's passes in order, from a traced program to fused loops."""

from __future__ import annotations

from collections.abc import Callable

from algrad.algebra.program import Program
from algrad.compiler.emit.assembly import Assembly
from algrad.compiler.lowering.fuse import fuse
from algrad.compiler.lowering.listing import Listing
from algrad.compiler.lowering.lower import lower
from algrad.compiler.lowering.nodes import Routine
from algrad.compiler.passes.checkpoints import inline_checkpoints
from algrad.compiler.passes.columns import split_columns
from algrad.compiler.passes.complex import split_complex
from algrad.compiler.passes.decompose import decompose
from algrad.compiler.passes.expand import expand_operations
from algrad.compiler.passes.integers import check_integers
from algrad.compiler.passes.loops import hoist_invariants, prune
from algrad.compiler.passes.matrices import prepare_matrices
from algrad.compiler.passes.pads import fuse_pads
from algrad.compiler.passes.panels import pack_panels
from algrad.compiler.passes.signs import free_signs
from algrad.compiler.passes.simplify import simplify
from algrad.compiler.passes.sinking import sink_products
from algrad.compiler.passes.tapes import reverse_loops

PASSES: list[Callable[[Program], Program]] = [
    reverse_loops,
    prepare_matrices,
    expand_operations,
    simplify,
    split_complex,
    prune,
    sink_products,
    check_integers,
    decompose,
    free_signs,
    split_columns,
    fuse_pads,
    inline_checkpoints,
    hoist_invariants,
    pack_panels,
]


def optimised(program: Program) -> Program:
    """The program after every pass."""
    for run_pass in PASSES:
        program = run_pass(program)
    return program


def fused(program: Program) -> Routine:
    """An optimised program as loops over buffers."""
    routine = lower(program)
    fuse(routine)
    return routine


def listings(program: Program) -> dict[str, str]:
    """The program as text at each stage, for `ag.stages`."""
    split = optimised(program)
    routine = fused(split)
    lines = Listing(routine).lines()
    left = [line.strip() for line in lines if line.lstrip().startswith("NumPy:")]
    return {
        "traced": repr(program),
        "simplified": repr(inline_checkpoints(simplify(program))),
        "split": repr(split),
        "fused": "\n".join(lines),
        "numpy": "\n".join(left),
        "llvm": Assembly(routine).module.text(),
    }
