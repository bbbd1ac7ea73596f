"""What to write in place of those methods of PyTorch's tensors that an ndarray lacks."""

import numpy as np

_SPELLINGS = {
    "acos": "np.arccos(x)",
    "add_": "x += y",
    "bool": "x.astype(bool)",
    "chunk": "np.array_split(x, n, axis)",
    "clamp": "x.clip(low, high)",
    "clone": "x.copy()",
    "contiguous": "x itself",
    "copy_": "x[...] = y",
    "cpu": "x itself",
    "dim": "x.ndim",
    "div": "x / y",
    "double": "x.astype(np.float64)",
    "eq": "x == y",
    "expand": "np.broadcast_to(x, shape)",
    "expand_as": "np.broadcast_to(x, y.shape)",
    "fill_": "x.fill(number)",
    "float": "x.astype(np.float32)",
    "gather": "np.take_along_axis(x, indices, axis)",
    "int": "x.astype(np.int32)",
    "inverse": "np.linalg.inv(x)",
    "log_softmax": "nn.log_softmax(x, axis)",
    "logsumexp": "algrad.scipy.special.logsumexp(x, axis)",
    "long": "x.astype(np.int64)",
    "masked_fill": "np.where(mask, number, x)",
    **dict.fromkeys(["bmm", "matmul", "mm", "mv"], "x @ y"),
    "mul": "x * y",
    "mul_": "x *= y",
    "neg": "-x",
    "norm": "np.linalg.norm(x)",
    "numel": "x.size",
    "permute": "x.transpose(*axes)",
    "pow": "x ** y",
    **{name: f"nn.{name}(x)" for name in ("relu", "sigmoid")},
    "rsqrt": "x ** -0.5",
    "softmax": "nn.softmax(x, axis)",
    "sub": "x - y",
    "sub_": "x -= y",
    "t": "x.T",
    **dict.fromkeys(["to", "type"], "x.astype(dtype)"),
    "unsqueeze": "np.expand_dims(x, axis)",
    "view_as": "x.reshape(y.shape)",
    "zero_": "x.fill(0)",
}
KEYWORDS = {"dim": "axis", "keepdim": "keepdims"}


def spelling_of(name: str) -> str | None:
    """Ours, for a method of that name."""
    if name in _SPELLINGS:
        return _SPELLINGS[name]
    f = getattr(np, name, None) if not name.startswith("_") else None
    if isinstance(f, np.ufunc):
        return f"np.{name}({', '.join('xy'[: f.nin])})"
    return (
        f"np.{name}(x, ...)" if name in ("flip", "roll", "split", "tile", "tril", "triu") else None
    )
