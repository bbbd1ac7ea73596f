"""The contents of values that come from stored arrays and constants alone, computed on demand.

A stored array is dry, like an input. But code may take a size, a mask or a branch from one.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operations.indexing import Write
from algrad.backends.eval import NUMPY
from algrad.backends.plain import outside_transforms
from algrad.checks.dry.lineage import LineageNode
from algrad.shapes.env import SHAPE_ENV, ShapeEnv


def contents_of_node(node: LineageNode) -> Data:
    """The contents, or None if they depend on an input or on a named size."""
    pending, token = [node], SHAPE_ENV.set(ShapeEnv())
    try:
        while pending and node.is_fixed:
            top = pending[-1]
            if top.contents is not None:
                pending.pop()
            elif missing := [x for x in top.sources if x.contents is None]:
                pending += missing
            else:
                top.contents = _evaluated(top)
                node.is_fixed = top.contents is not None
    finally:
        SHAPE_ENV.reset(token)
    return node.contents


def _evaluated(node: LineageNode) -> Data:
    if node.op is None or not all(type(n) is int for n in node.shape):
        return None
    op = replace(node.op, in_place=False) if isinstance(node.op, Write) else node.op
    try:
        with outside_transforms(), np.errstate(all="ignore"):
            y = NUMPY.bind(op, *(x.contents for x in node.sources))
    except Exception:  # a named size among the parameters, or a mistake that is already reported
        return None
    return y[node.constant] if node.siblings else y
