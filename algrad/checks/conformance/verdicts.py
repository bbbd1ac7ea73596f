"""How a conformance check compares results, and says what it was checking."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import dtype_of, shape_of
from algrad.algebra.trees import Tree


@contextmanager
def claim(statement: str) -> Iterator[None]:
    """Turn any failure in the block into an `AssertionError` that opens with `statement`."""
    try:
        with np.errstate(all="ignore"):
            yield
    except Exception as error:
        kind = "" if type(error) is AssertionError else f"{type(error).__name__}: "
        raise AssertionError(f"{statement}\n  {kind}{str(error).strip()}") from error


def assert_same_types(got: Tree, expected: Tree) -> None:
    """Shapes and dtypes agree. A named size, as for a length that depends on data, fits any."""
    xs, ys = trees.leaves_of(got), trees.leaves_of(expected)
    if len(xs) != len(ys):
        raise AssertionError(f"there are {len(xs)} results, not {len(ys)}")
    for x, y in zip(xs, ys):
        sizes = zip(shape_of(x), shape_of(y))
        fits = len(shape_of(x)) == len(shape_of(y)) and all(
            m == n or type(m) is not int for m, n in sizes
        )
        if not fits or dtype_of(x) != dtype_of(y):
            raise AssertionError(
                f"it gives {dtype_of(x)} of shape {shape_of(x)}, "
                f"not {dtype_of(y)} of shape {shape_of(y)}"
            )


def assert_same(got: Tree, expected: Tree) -> None:
    """Types agree, and contents to within rounding."""
    assert_same_types(got, expected)
    for x, y in zip(trees.leaves_of(got), trees.leaves_of(expected)):
        inexact = dtype_of(y).kind in "fc"
        assert_close(x, y, float(np.finfo(dtype_of(y)).eps) ** 0.6 if inexact else 0)


def assert_close(got: Tree, expected: Tree, tolerance: float) -> None:
    scale = np.max(np.abs(expected), initial=1, where=np.isfinite(expected))
    close = np.shape(got) == np.shape(expected) and np.allclose(
        got, expected, tolerance, tolerance * scale, equal_nan=True
    )
    if not close:
        raise AssertionError(f"it gives\n{got!r}\n  in place of\n{expected!r}")
