"""Recurrent layers and their cells. A layer is a `scan`, so its length may be a named size."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from algrad.algebra.arraytype import Data, result_dtype
from algrad.algebra.operation import Args
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import owner
from algrad.frontends.torch.context import cast
from algrad.frontends.torch.rules.elementwise import dropout, relu, sigmoid
from algrad.frontends.torch.rules.layers import linear
from algrad.frontends.torch.rules.registry import rule
from algrad.transforms.control import scan

# From the projections of the input and of the output, and the state, to the next state.
Cell = Callable[[Data, Data, Args], Args]


def _lstm(x: Data, h: Data, state: Args) -> Args:
    write, forget, candidate, read = np.split(x + h, 4, -1)
    memory = sigmoid(forget) * state[1] + sigmoid(write) * np.tanh(candidate)
    return sigmoid(read) * np.tanh(memory), memory


def _gru(x: Data, h: Data, state: Args) -> Args:
    (x_reset, x_keep, x_new), (h_reset, h_keep, h_new) = np.split(x, 3, -1), np.split(h, 3, -1)
    candidate = np.tanh(x_new + sigmoid(x_reset + h_reset) * h_new)
    return (candidate + sigmoid(x_keep + h_keep) * (state[0] - candidate),)


def _run(cell: Cell, xs: Data, state: Args, weights: Args, biased: bool, reverse: bool) -> Data:
    """One layer in one direction: its last state, and its outputs."""
    w_x, w_h, *rest = weights
    b_x, b_h, *projection = rest if biased else (None, None, *rest)

    def step(state: Args, x: Data) -> tuple[Args, Data]:
        h, *others = cell(x, linear(state[0], w_h, b_h), state)
        h = linear(h, projection[0]) if projection else h
        return (h, *others), h

    inputs = linear(xs, w_x, b_x)
    first = tuple(unboxed(cast(x, result_dtype(x, inputs))) for x in state)
    return scan(step, first, unboxed(inputs), reverse=reverse)


def _register(name: str, cell: Cell) -> None:
    def layers(
        input: Data,
        hx: Data,
        params: Args,
        has_biases: Data,
        num_layers: int,
        p: float,
        train: bool,
        bidirectional: bool,
        batch_first: bool,
    ) -> Data:
        if not isinstance(has_biases, bool):  # the form that takes a packed sequence
            return NotImplemented
        states, directions = hx if name == "lstm" else [hx], 1 + bidirectional
        xs, finals = np.swapaxes(input, 0, 1) if batch_first else input, []
        each = len(params) // (num_layers * directions)
        for layer in range(num_layers):
            xs, outputs = dropout(xs, p, train and layer > 0), []
            for i in range(layer * directions, (layer + 1) * directions):
                first, weights = [state[i] for state in states], params[i * each : (i + 1) * each]
                last, ys = _run(cell, xs, first, weights, has_biases, i % directions == 1)
                finals.append(last)
                outputs.append(ys)
            xs = owner(*outputs).concat(outputs, -1) if bidirectional else outputs[0]
        return np.swapaxes(xs, 0, 1) if batch_first else xs, *map(np.stack, zip(*finals))

    def one_step(
        input: Data, hx: Data, w_ih: Data, w_hh: Data, b_ih: Data = None, b_hh: Data = None
    ) -> Data:
        state = hx if name == "lstm" else [hx]
        following = cell(linear(input, w_ih, b_ih), linear(state[0], w_hh, b_hh), state)
        return following if name == "lstm" else following[0]

    rule(name, "any layout")(layers)
    rule(f"{name}_cell")(one_step)


_register("lstm", _lstm)
_register("gru", _gru)
_register("rnn_tanh", lambda x, h, state: (np.tanh(x + h),))
_register("rnn_relu", lambda x, h, state: (relu(x + h),))
