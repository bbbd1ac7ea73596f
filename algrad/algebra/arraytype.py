"""What is known of an array without its contents: shape, dtype and weakness."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from algrad.algebra import hooks
from algrad.errors import ShapeError, UsageError
from algrad.shapes.constraints import broadcast_size, unify
from algrad.shapes.quantities import Scalar
from algrad.shapes.sizes import Dim, Shape

# V is the type of an algebra's values: ndarrays, Fractions, intervals, formulas. A rule must work
# for every V, so it can only pass values to the algebra's methods.
if TYPE_CHECKING:
    from typing_extensions import TypeVar

    V = TypeVar("V", default=Any)  # so that a bare `Algebra` means `Algebra[Any]`
else:
    from typing import TypeVar

    V = TypeVar("V")

# An argument of an algebra's method: a value, a Python or NumPy constant, or a named size.
Operand: TypeAlias = V | complex | np.generic | np.ndarray | Scalar
# An array or number whose type is known only at run time, such as an argument of `evaluate`.
Data: TypeAlias = Any
# A module with the Array API's functions, such as `numpy`.
Namespace: TypeAlias = Any
DType: TypeAlias = np.dtype[Any]
Axes: TypeAlias = int | Sequence[int] | None

BOOL: DType = np.dtype(bool)
INT: DType = np.dtype(np.int64)
FLOAT: DType = np.dtype(float)
COMPLEX: DType = np.dtype(complex)


@dataclass(slots=True, unsafe_hash=True, repr=False)
class ArrayType:
    """The shape and dtype of an array.

    :param shape: a tuple of sizes, which in a dry run may be named.
    :param dtype: a NumPy dtype.
    :param weak: whether it is a Python scalar. As in NumPy 2, one of those takes the precision of
        the array that it meets.

    >>> ArrayType((2, 3), np.dtype("float32"))
    float32[2 3]
    """

    shape: Shape
    dtype: DType
    weak: bool = False

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> Dim:
        """The number of elements."""
        return count(self.shape)

    def with_shape(self, shape: Shape) -> "ArrayType":
        """The type of an array with the same dtype and another shape.

        :param shape: the new shape.
        """
        return ArrayType(shape, self.dtype)

    def _repr_html_(self) -> str:
        return hooks.html(self)

    def __repr__(self) -> str:
        return f"{self.dtype}[{' '.join(str(n).replace(' ', '') for n in self.shape)}]"


WEAK_TYPES: dict[type, ArrayType] = {
    bool: ArrayType((), BOOL, True),
    int: ArrayType((), INT, True),
    float: ArrayType((), FLOAT, True),
    complex: ArrayType((), COMPLEX, True),
}


def shape_of(x: object) -> Shape:
    """The shape of any algebra's value; one that has no `shape` is a scalar."""
    return tuple(getattr(x, "shape", ()))


def dtype_of(x: object) -> DType:
    """The NumPy dtype of any algebra's value; numbers of other kinds count as float64."""
    dtype: object = getattr(x, "dtype", None)
    if dtype is FLOAT:
        return FLOAT
    if isinstance(dtype, np.dtype):
        if dtype.kind not in "biufcO":
            raise UsageError(f"algrad computes with numbers, not with arrays of {dtype}")
        return FLOAT if dtype.kind == "O" else dtype if dtype.isnative else dtype.newbyteorder()
    if dtype is not None:  # another array library's dtype, which prints like "torch.float32"
        return np.dtype(str(dtype).rpartition(".")[2])
    return WEAK_TYPES[type(x)].dtype if type(x) in WEAK_TYPES else FLOAT


def is_weak(x: object) -> bool:
    """Whether `x` is, or stands for, a Python scalar. See `ArrayType`."""
    return type(x) in WEAK_TYPES or getattr(x, "weak", False) is True


def type_of(x: object) -> ArrayType:
    """The type of any algebra's value."""
    return WEAK_TYPES.get(type(x)) or ArrayType(shape_of(x), dtype_of(x), is_weak(x))


def is_inexact(x: object) -> bool:
    """Whether `x` is floating or complex, and so can have a derivative."""
    return getattr(x, "dtype", None) is FLOAT or dtype_of(x).kind in "fc"


def sample(of: ArrayType) -> Data:
    """A one-element array or a Python scalar that NumPy promotes like a value of this type."""
    return of.dtype.type(1).item() if of.weak else np.ones(1, of.dtype)


def result_dtype(*xs: object) -> DType:
    """NumPy 2's common dtype of values or types."""
    return np.result_type(*(sample(type_of(x)) for x in xs))


def count(shape: Iterable[Dim]) -> Dim:
    """The number of elements in an array of this shape."""
    return math.prod(shape)


def broadcast_shapes(*shapes: Shape, name: str = "broadcasting") -> Shape:
    result = shapes[0]
    for shape in shapes[1:]:
        if shape and shape != result:
            message = f"{name} needs sizes that are equal or 1, but {{a}} is not {{b}}"
            rank = max(len(shape), len(result))
            pairs = zip(padded(result, rank), padded(shape, rank))
            result = tuple(broadcast_size(a, b, message) for a, b in pairs)
    return result


def check_broadcasts(source: Shape, target: Shape, name: str) -> None:
    if len(source) > len(target):
        raise ShapeError(f"{name} cannot fit {len(source)} axes into {len(target)}")
    for a, b in zip(reversed(source), reversed(target)):
        if a != 1:
            unify(a, b, f"{name} needs sizes that are equal or 1, but {{a}} is not {{b}}")


def padded(shape: Shape, rank: int) -> Shape:
    """`shape` with leading 1s, as broadcasting sees it."""
    return (1,) * (rank - len(shape)) + shape


def normal_axis(axis: int, ndim: int) -> int:
    if not -ndim <= axis < ndim:
        raise ShapeError(f"there is no axis {axis} in an array with {ndim} axes")
    return axis.__index__() % ndim


def normal_axes(axes: Axes, ndim: int) -> tuple[int, ...]:
    """Non-negative axes in the order given; None means all."""
    if axes is None:
        return tuple(range(ndim))
    if type(axes) is int or not isinstance(axes, Iterable):
        return (normal_axis(axes, ndim),)
    normal = tuple(normal_axis(axis, ndim) for axis in axes)
    if len(set(normal)) != len(normal):
        raise ShapeError(f"an axis is named twice in {tuple(axes)}")
    return normal


def without_repeats(x: Data) -> Data:
    """An ndarray with each broadcast axis cut down to one element."""
    return x[(*(slice(0, 1) if stride == 0 else slice(None) for stride in x.strides), ...)]
