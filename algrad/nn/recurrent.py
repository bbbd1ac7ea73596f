"""Layers that carry a state along a sequence, with the axes [... time features]."""

import math
from typing import ClassVar

import numpy as np

from algrad.algebra.arraytype import Data, check_broadcasts, dtype_of, shape_of
from algrad.algebra.trees import Tree, flatten
from algrad.backends.plain import owner
from algrad.errors import ArgumentError
from algrad.nn.activations import sigmoid
from algrad.nn.arguments import check_axes, whole_number
from algrad.nn.dense import affine
from algrad.nn.initialisers import generator
from algrad.nn.layer import Layer
from algrad.transforms.control import scan


class Recurrent(Layer):
    _n_gates: ClassVar[int]

    def __init__(self, n_in: int, n_hidden: int, *, rng: np.random.Generator) -> None:
        rows = self._n_gates * whole_number("n_hidden", n_hidden)
        bound = 1 / math.sqrt(n_hidden)
        draw = generator(rng).uniform
        self.weight_ih: Data = draw(-bound, bound, (rows, whole_number("n_in", n_in)))
        self.weight_hh: Data = draw(-bound, bound, (rows, n_hidden))
        self.bias_ih: Data = np.zeros(rows)
        self.bias_hh: Data = np.zeros(rows)

    def __call__(self, x: Data) -> Data:
        return self.run(x)[0]

    def run(self, x: Data, state: Tree = None) -> tuple[Data, Tree]:
        """Run the layer from a given state, and keep the last one.

        :param x: sequences, with the axes [... time n_in].
        :param state: the first state, which may be one for the whole batch. The default is zeros.
        :returns: the outputs, with the axes [... time n_hidden], and the last state.
        """
        check_axes(self, x, time=None, features=self.weight_ih.shape[1])
        # The inputs' term of the gates does not depend on the state, so it is one large product.
        projected = affine(np.moveaxis(x, -2, 0), self.weight_ih, self.bias_ih)
        shape = (*shape_of(x)[:-2], self.weight_hh.shape[1])
        start = self._zero_state(owner(projected).full(shape, 0, dtype_of(projected)))
        state = start if state is None else self._broadcast_state(state, start)
        state, outputs = scan(self._step, state, projected)
        return np.moveaxis(outputs, 0, -2), state

    def _broadcast_state(self, state: Tree, zeros: Tree) -> Tree:
        """The given state for every sequence of the batch, in the precision of the outputs."""
        (parts, given), (blanks, wanted) = flatten(state), flatten(zeros)
        if given.num_leaves != wanted.num_leaves:
            form = "a pair (h, c)" if wanted.num_leaves > 1 else "one array"
            raise ArgumentError(f"the state of {type(self).__name__} is {form}")
        for part, blank in zip(parts, blanks):
            check_broadcasts(shape_of(part), shape_of(blank), "a recurrent state")
        sums = (blank + owner(x).astype(x, dtype_of(blank)) for x, blank in zip(parts, blanks))
        return wanted.unflatten(sums)

    def _gates(self, x: Data) -> list[Data]:
        n = self.weight_hh.shape[1]
        return [x[..., i * n : (i + 1) * n] for i in range(self._n_gates)]

    def _zero_state(self, zeros: Data) -> Tree:
        return zeros

    def _step(self, state: Tree, projected: Data) -> tuple[Tree, Data]:
        raise NotImplementedError


class LSTM(Recurrent):
    """Long short-term memory, from [... time n_in] to [... time n_hidden]. Its state is `(h, c)`.

    :param n_in: the number of features of the input.
    :param n_hidden: the number of features of the output, of `h` and of `c`.
    :param rng: the `numpy.random.Generator` that draws the first weights.

    >>> outputs, (h, c) = LSTM(3, 5, rng=np.random.default_rng(0)).run(np.ones((2, 7, 3)))
    >>> outputs.shape, h.shape
    ((2, 7, 5), (2, 5))
    """

    _n_gates = 4

    def _zero_state(self, zeros: Data) -> Tree:
        return zeros, zeros

    def _step(self, state: Tree, projected: Data) -> tuple[Tree, Data]:
        h, c = state
        input_, forget, candidate, output = self._gates(
            projected + affine(h, self.weight_hh, self.bias_hh)
        )
        c = sigmoid(forget) * c + sigmoid(input_) * np.tanh(candidate)
        h = sigmoid(output) * np.tanh(c)
        return (h, c), h


class GRU(Recurrent):
    """A gated recurrent unit, from [... time n_in] to [... time n_hidden]. Its state is `h`.

    :param n_in: the number of features of the input.
    :param n_hidden: the number of features of the output, and of `h`.
    :param rng: the `numpy.random.Generator` that draws the first weights.

    >>> GRU(3, 5, rng=np.random.default_rng(0))(np.ones((2, 7, 3))).shape
    (2, 7, 5)
    """

    _n_gates = 3

    def _step(self, state: Tree, projected: Data) -> tuple[Tree, Data]:
        reset_x, keep_x, candidate_x = self._gates(projected)
        reset_h, keep_h, candidate_h = self._gates(affine(state, self.weight_hh, self.bias_hh))
        keep = sigmoid(keep_x + keep_h)
        candidate = np.tanh(candidate_x + sigmoid(reset_x + reset_h) * candidate_h)
        h = keep * state + (1 - keep) * candidate
        return h, h
