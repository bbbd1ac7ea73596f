"""Cutting a data set into batches."""

from collections.abc import Iterator, Sequence

import numpy as np

from algrad.algebra.arraytype import Data, shape_of
from algrad.backends.foreign import lifting
from algrad.backends.plain import owner
from algrad.errors import ShapeError
from algrad.nn.arguments import whole_number
from algrad.nn.initialisers import generator


def batches(
    *arrays: Data, size: int, rng: np.random.Generator | None = None, drop_last: bool = False
) -> Iterator[tuple[Data, ...]]:
    """Go once through a data set, a few rows at a time.

    :param arrays: arrays with a row for each example.
    :param size: the number of rows in a batch.
    :param rng: a `numpy.random.Generator` to shuffle the rows. Without one they stay in order.
    :param drop_last: whether to leave out a last batch that has fewer rows.
    :returns: an iterator of tuples, each with the same rows of all the arrays.

    >>> [x.tolist() for x, y in batches(np.arange(5), np.ones(5), size=2)]
    [[0, 1], [2, 3], [4]]
    """
    columns = [owner(x).asarray(x) for x in arrays]
    n, size = count_rows(columns), whole_number("size", size)
    order = np.arange(n) if rng is None else generator(rng).permutation(n)
    starts = range(0, n - n % size if drop_last else n, size)
    return (tuple(_rows(x, order[i : i + size]) for x in columns) for i in starts)


@lifting
def _rows(x: Data, places: Data) -> Data:
    return x[places]


def count_rows(arrays: Sequence[Data]) -> int:
    shapes = [shape_of(x) for x in arrays]
    if len({shape[:1] for shape in shapes}) != 1 or not shapes[0]:
        raise ShapeError(f"the data must be arrays with a row for each example, not {shapes}")
    return int(shapes[0][0])
