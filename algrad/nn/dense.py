"""Fully connected and embedding layers."""

import numpy as np

from algrad.algebra.arraytype import Data, dtype_of, shape_of
from algrad.backends.plain import owner
from algrad.errors import UsageError
from algrad.nn.arguments import check_axes, whole_number
from algrad.nn.initialisers import Initialiser, generator, glorot
from algrad.nn.layer import Layer


class Linear(Layer):
    """`x @ weight.T + bias`, from [... n_in] to [... n_out].

    :param n_in: the number of features of the input.
    :param n_out: the number of features of the output.
    :param rng: the `numpy.random.Generator` that draws the first weights.
    :param bias: whether to add a trained vector, which starts at zero.
    :param init: a function of `(rng, shape)` that gives the first weights.

    >>> Linear(3, 2, rng=np.random.default_rng(0))
    Linear(weight=float64[2 3], bias=float64[2])
    """

    def __init__(
        self,
        n_in: int,
        n_out: int,
        *,
        rng: np.random.Generator,
        bias: bool = True,
        init: Initialiser = glorot,
    ) -> None:
        self.weight: Data = init(rng, (whole_number("n_out", n_out), whole_number("n_in", n_in)))
        self.bias: Data = np.zeros(n_out, self.weight.dtype) if bias else None

    def __call__(self, x: Data) -> Data:
        check_axes(self, x, features=self.weight.shape[1])
        return affine(x, self.weight, self.bias)


class Embedding(Layer):
    """A table with a row for each token, from integers [...] to [... size].

    :param n_tokens: the number of rows. Tokens run from 0 to `n_tokens - 1`.
    :param size: the number of features in a row.
    :param rng: the `numpy.random.Generator` that draws the first entries, from the standard normal
        distribution.

    >>> Embedding(50, 8, rng=np.random.default_rng(0))(np.array([[3, 1, 4]])).shape
    (1, 3, 8)
    """

    def __init__(self, n_tokens: int, size: int, *, rng: np.random.Generator) -> None:
        shape = whole_number("n_tokens", n_tokens), whole_number("size", size)
        self.weight: Data = generator(rng).standard_normal(shape)

    def __call__(self, tokens: Data) -> Data:
        g = owner(self.weight, tokens)
        tokens = g.asarray(tokens)
        if dtype_of(tokens).kind not in "iu":
            raise UsageError(
                f"Embedding takes integers, not {dtype_of(tokens)}",
                'In a dry run, give the spec a dtype: "int64[batch seq]".',
            )
        return g.copy(g.getitem(self.weight, tokens))


def affine(x: Data, weight: Data, bias: Data) -> Data:
    """`x @ weight.T + bias`, as one product of matrices however many axes `x` has."""
    *leading, n_in = shape_of(x)
    if len(leading) > 1:
        return affine(x.reshape(-1, n_in), weight, bias).reshape(*leading, weight.shape[0])
    return x @ weight.T if bias is None else x @ weight.T + bias
