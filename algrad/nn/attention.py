"""Multi-head scaled dot-product attention."""

import math

import numpy as np

from algrad.algebra.arraytype import Data, check_broadcasts, dtype_of, shape_of
from algrad.backends.plain import owner
from algrad.errors import ArgumentError, UsageError
from algrad.nn.activations import softmax
from algrad.nn.arguments import check_axes, whole_number
from algrad.nn.dense import Linear, affine
from algrad.nn.initialisers import glorot
from algrad.nn.layer import Layer


class MultiHeadAttention(Layer):
    """Scaled dot-product attention. Its input and output have the axes [... time size].

    `layer(x)` attends from `x` to itself, and `layer(x, memory)` to another sequence. The keyword
    `mask` takes booleans that broadcast to [... queries keys], and are True where a query may
    attend to a key. A query with no allowed key attends to zeros.

    :param size: the number of features, which is a multiple of `heads`.
    :param heads: the number of heads, among which the features are divided.
    :param rng: the `numpy.random.Generator` that draws the first weights.
    :param causal: whether to keep each query from attending to later positions.

    >>> attend = MultiHeadAttention(8, 2, causal=True, rng=np.random.default_rng(0))
    >>> attend(np.ones((3, 5, 8))).shape
    (3, 5, 8)
    """

    def __init__(
        self, size: int, heads: int, *, rng: np.random.Generator, causal: bool = False
    ) -> None:
        if whole_number("size", size) % whole_number("heads", heads):
            raise ArgumentError(f"size must be a multiple of heads, but {size} is not of {heads}")
        self.in_proj_weight: Data = glorot(rng, (3 * size, size))  # queries, keys, values
        self.in_proj_bias: Data = np.zeros(3 * size)
        self.out_proj = Linear(size, size, rng=rng)
        self.heads, self.causal = heads, causal

    def __call__(self, x: Data, memory: Data = None, *, mask: Data = None) -> Data:
        memory = x if memory is None else memory
        queries, keys, values = map(self._project, (x, memory, memory), range(3))
        scores = queries @ np.swapaxes(keys, -1, -2) / math.sqrt(shape_of(keys)[-1])
        mixed = np.swapaxes(self._weights(scores, mask) @ values, -3, -2)
        return self.out_proj(mixed.reshape(*shape_of(mixed)[:-2], shape_of(x)[-1]))

    def _project(self, x: Data, part: int) -> Data:
        """Queries, keys or values (`part` 0, 1 or 2), with the axes [... head time feature]."""
        size = self.in_proj_weight.shape[1]
        check_axes(self, x, time=None, features=size)
        rows = slice(part * size, (part + 1) * size)
        y = affine(x, self.in_proj_weight[rows], self.in_proj_bias[rows])
        return np.swapaxes(y.reshape(*shape_of(x)[:-1], self.heads, size // self.heads), -3, -2)

    def _weights(self, scores: Data, mask: Data) -> Data:
        g = owner(scores)
        *leading, _, n_queries, n_keys = shape_of(scores)
        if self.causal:
            scores = np.where(g.arange(n_queries)[:, None] >= g.arange(n_keys), scores, -math.inf)
        if mask is None:
            return softmax(scores)
        if dtype_of(mask := g.asarray(mask)).kind != "b":
            raise UsageError(f"a mask is True where a query may look, not of {dtype_of(mask)}")
        check_broadcasts(shape_of(mask), (*leading, n_queries, n_keys), "an attention mask")
        mask = mask[..., None, :, :] if len(shape_of(mask)) > 2 else mask
        # A finite floor keeps NaN out of a row that is masked throughout.
        floor = float(np.finfo(dtype_of(scores)).min) / 2
        return np.where(mask, softmax(np.where(mask, scores, floor)), 0)
