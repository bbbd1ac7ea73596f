"""What `jit` makes of a function, pass by pass."""

from __future__ import annotations

from algrad.algebra.trees import Tree
from algrad.compiler.pipeline import listings
from algrad.errors import UsageError
from algrad.transforms.arguments import Function
from algrad.transforms.jit.compiled import Compiled
from algrad.transforms.jit.objects import Watch, holds_objects
from algrad.transforms.jit.signature import JitCall, Signature
from algrad.transforms.jit.tracing import Tracing


def stages(f: Function, *args: Tree, **options: Tree) -> dict[str, str]:
    """Show what `jit` makes of `f`, as text. The compiled code is not run.

    :param f: a function, with or without `jit`.
    :param args: arrays and numbers to trace it with.
    :param options: its keyword arguments.
    :returns: a dict of listings under the keys "traced", "simplified", "split", "fused", "numpy"
        and "llvm". "numpy" lists the operations that have no machine code, with their lines. The
        texts are for reading, and their form may change.

    >>> import numpy as np
    >>> print(stages(lambda x: np.sum(np.exp(x) * 2), np.ones(100))["fused"])
    loop over 100:
      t0 = exp(x0)
      t1 = multiply(t0, 2.0)
      y0 += t1
    """
    f, static = (f._f, f._static) if isinstance(f, Compiled) else (f, ())
    call, watch = JitCall(f, args, options, static, holds_objects(f)), Watch()
    signature = Signature(call, watch)
    if signature.is_tracked or signature.must_run_in_python:
        raise UsageError("stages takes plain arrays and numbers, outside any transform")
    return listings(Tracing(call, watch).program)
