"""A compiled program as one operation, so that it stays compiled inside `grad` and `vmap`."""

from __future__ import annotations

from collections.abc import Callable

from algrad.algebra import trees
from algrad.algebra.arraytype import ArrayType, Data, Namespace, type_of
from algrad.algebra.operation import Args, Flags, Operation, Pullback, batch_size, or_zeros
from algrad.algebra.operations.guard import Guard
from algrad.algebra.operations.linalg.spectra import Spectral
from algrad.algebra.program import Program, all_instructions, eliminate_dead_code
from algrad.algebra.protocols import Algebra
from algrad.backends.drivers import Flat, jvp_flat, vjp_flat, vmap_flat
from algrad.compiler.executable import executable
from algrad.compiler.replay import Replay
from algrad.control.checkpoint import Checkpoint
from algrad.control.staged import (
    Staged,
    are_inexact,
    are_present,
    instantiate_zeros,
    select,
    stage,
    strong_type,
    unselect,
)
from algrad.errors import UsageError

_MOST_RULES = 16  # kept for one program; each size of batch needs its own


class CompiledCall(Staged):
    """Each of its rules is another such operation, which is traced once and kept."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._has_spectrum = any(isinstance(x.op, Spectral) for x in all_instructions(program))
        self._run: Callable[..., Data] | None = None
        self._derived: dict[object, CompiledCall] = {}

    def infer(self, *types: ArrayType) -> tuple[ArrayType, ...]:
        return tuple(self.program.output_types)

    def evaluate(self, xp: Namespace, *args: Data) -> Data:
        """The first call is replayed, since a function that is used once is not worth compiling."""
        flat = trees.flatten((0,) * len(self.program.outputs))[1]
        if self._run is None:
            self._run = Replay(self.program, flat)
        elif type(self._run) is Replay:
            self._run = executable(self.program, flat, None).__call__
        return self._run(*args)

    def expand(self, g: Algebra, *args: Data) -> tuple[Data, ...]:
        return tuple(self.program.run(g, *args))

    def staged(self, args: Args) -> tuple[Operation, Args]:
        return Checkpoint(self.program), args

    def linearize(self, g: Algebra, args: Args, wanted: Flags) -> tuple[Args, Pullback]:
        self._check_differentiable()
        ys, n, active = g.bind(self, *args), len(args), are_inexact(self.program.outputs)

        def back(h: Algebra, *xs: Data) -> Args:
            # The guards have held already, and other rounding could make one fail now.
            steps = [x for x in self.program.instructions if type(x.op) is not Guard]
            program = eliminate_dead_code(Program(self.program.inputs, steps, self.program.outputs))
            found = vjp_flat(h, program.run, xs[:n], wanted)[1](unselect(xs[n:], active))
            return instantiate_zeros(h, found, xs, wanted)

        # Tracing it now lets `jit` run the function in Python, if some rule cannot be traced.
        types = [type_of(x) for x in args] + [strong_type(y) for y in select(ys, active)]
        op = self._rule(("vjp", *map(bool, wanted)), back, types)

        def pullback(cotangents: Args) -> Args:
            seeds = [or_zeros(g, c, y) for c, y in select(list(zip(cotangents, ys)), active)]
            return unselect(g.bind(op, *args, *seeds), wanted)

        return ys, pullback

    def push_forward(self, g: Algebra, args: Args, tangents: Args) -> tuple[Args, Args]:
        self._check_differentiable()
        n, active, present = len(args), are_inexact(self.program.outputs), are_present(tangents)

        def both(h: Algebra, *xs: Data) -> Args:
            ys, d_ys = jvp_flat(h, self.program.run, xs[:n], unselect(xs[n:], present))
            return *ys, *instantiate_zeros(h, d_ys, ys, active)

        results = self._bind_rule(g, ("jvp", *present), both, [*args, *select(tangents, present)])
        return results[: len(active)], unselect(results[len(active) :], active)

    def batch(self, g: Algebra, args: Args, batched: Flags) -> Data:
        def mapped(h: Algebra, *xs: Data) -> Args:
            return vmap_flat(h, self.program.run, xs, batched, batch_size(args, batched))

        return tuple(self._bind_rule(g, ("vmap", *map(bool, batched)), mapped, args))

    def _check_differentiable(self) -> None:
        """Where eigenvalues tie, the derivative needs a basis that is chosen for its mode."""
        if self._has_spectrum:
            raise UsageError("a program with eigh or svd must be traced inside its derivative")

    def _bind_rule(self, g: Algebra, key: object, function: Flat, args: Args) -> Args:
        try:
            op = self._rule(key, function, [type_of(x) for x in args])
        except UsageError:  # some operation's rule needs contents
            return function(g, *args)
        return list(g.bind(op, *args))

    def _rule(self, key: object, function: Flat, types: list[ArrayType]) -> CompiledCall:
        key = key, *types
        if key not in self._derived:
            program, captured = stage(function, types, "jit")
            if captured:
                raise UsageError("a derivative rule uses a value that is not its argument")
            if len(self._derived) >= _MOST_RULES:
                del self._derived[next(iter(self._derived))]
            self._derived[key] = CompiledCall(program)
        return self._derived[key]
