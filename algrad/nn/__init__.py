"""Layers, losses, optimisers, training and weight files. A model is a tree that you can call."""

from algrad.nn.activations import (
    elu,
    flatten,
    gelu,
    leaky_relu,
    log_softmax,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
)
from algrad.nn.attention import MultiHeadAttention
from algrad.nn.combinators import Fork, Parallel, Residual, Sequential, Using
from algrad.nn.convolution import Conv1d
from algrad.nn.data import batches
from algrad.nn.dense import Embedding, Linear
from algrad.nn.descent import SGD, Adagrad, Adam, AdamW, RMSprop
from algrad.nn.dropout import Dropout
from algrad.nn.files import load, save
from algrad.nn.images import AvgPool2d, Conv2d, MaxPool2d
from algrad.nn.initialisers import glorot, he
from algrad.nn.layer import Frozen, Layer
from algrad.nn.loop import Fitted, fit
from algrad.nn.losses import absolute_error, binary_cross_entropy, cross_entropy, squared_error
from algrad.nn.normalisation import BatchNorm, LayerNorm, RMSNorm
from algrad.nn.optimiser import Optimiser
from algrad.nn.recurrent import GRU, LSTM
from algrad.nn.schedules import cosine_decay, exponential_decay, warmup
from algrad.nn.training import Training
from algrad.nn.weights import as_tensors, astype, parameters

__all__ = [
    "GRU",
    "LSTM",
    "SGD",
    "Adagrad",
    "Adam",
    "AdamW",
    "AvgPool2d",
    "BatchNorm",
    "Conv1d",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Fitted",
    "Fork",
    "Frozen",
    "Layer",
    "LayerNorm",
    "Linear",
    "MaxPool2d",
    "MultiHeadAttention",
    "Optimiser",
    "Parallel",
    "RMSNorm",
    "RMSprop",
    "Residual",
    "Sequential",
    "Training",
    "Using",
    "absolute_error",
    "as_tensors",
    "astype",
    "batches",
    "binary_cross_entropy",
    "cosine_decay",
    "cross_entropy",
    "elu",
    "exponential_decay",
    "fit",
    "flatten",
    "gelu",
    "glorot",
    "he",
    "leaky_relu",
    "load",
    "log_softmax",
    "parameters",
    "relu",
    "save",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "squared_error",
    "warmup",
]
