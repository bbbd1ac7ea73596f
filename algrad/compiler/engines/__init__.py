"""Hands a program on another library's arrays to that library's own compiler: the route to a GPU.

- `handoff` chooses the engine.
- `engine` is the algebra that stages a program. `jax` and `torch` give it their loops and branches.
- `executable` calls what the engine has compiled, and raises the errors that it reports.
- `loop_reversal` writes the backward pass of a `while_loop` in arrays of fixed shapes.
- `tracers` stages a transform that is called inside one of JAX's.
"""

from algrad.compiler.engines.handoff import Handoff

__all__ = ["Handoff"]
