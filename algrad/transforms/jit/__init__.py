"""`jit`: from a user's call to a traced program and back. The compiler does the rest."""

from algrad.transforms.jit.compiled import jit

__all__ = ["jit"]
