"""PyTorch's functions in terms of algrad's operations, one family to a file.

Most of `torch.nn.functional` is Python, which runs as it is, so the rules are for what that calls.
"""

from importlib import import_module

from algrad.frontends.torch.rules.registry import RULES

__all__ = ["RULES"]

_FAMILIES = (
    "attributes creation elementwise images indexing layers linalg losses recurrent reductions "
    "shapes"
)
for _family in _FAMILIES.split():
    import_module(f"{__name__}.{_family}")
