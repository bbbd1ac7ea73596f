"""What the rest of algrad asks about a table, through `algebra/hooks.py`."""

from __future__ import annotations

from functools import partial

import numpy as np

from algrad.algebra.arraytype import Data, shape_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args, Elementwise, Operation
from algrad.algebra.operations.products import MATMUL
from algrad.algebra.protocols import Algebra
from algrad.algebra.tables import has_table, is_table
from algrad.algebra.value import Value
from algrad.errors import UnsupportedError
from algrad.tables import arithmetic, conversion, groups, indexing, nodes, reductions, xarrays
from algrad.tables.alignment import conformed, fits, labels_on
from algrad.tables.arithmetic import Function
from algrad.tables.refusals import calling_library, is_in_operator
from algrad.tables.table import PANDAS, Series, Table, array_of, as_table, like, method, new_table
from algrad.tables.xarrays import is_xarray

_PARTS = arithmetic, conversion, groups, indexing, nodes, reductions  # each adds to `Table`

# NumPy's functions that call a table's own methods or only use ufuncs, and so keep its meaning.
_NAMES = """all amax amin any argmax argmin argsort around clip cumprod cumsum fix flip imag max
isneginf isposinf mean min prod ptp real repeat round squeeze std sum take transpose var"""
_DELEGATING = {getattr(np, name) for name in _NAMES.split()} | {np.linalg.matmul, np.linalg.vecdot}
# Those that compute on a DataArray's array, and then put its labels back.
_WRAPPED_BY_XARRAY = {np.argsort, np.clip, np.repeat, np.take}
_WRAPPED_BY_XARRAY |= {np.linalg.cholesky, np.linalg.inv, np.linalg.pinv}
_OBJECT = np.dtype(object)
_OPERATORS = {
    np.add: "add",
    np.subtract: "sub",
    np.multiply: "mul",
    np.divide: "truediv",
    np.floor_divide: "floordiv",
    np.remainder: "mod",
    np.power: "pow",
    np.equal: "eq",
    np.not_equal: "ne",
    np.less: "lt",
    np.less_equal: "le",
    np.greater: "gt",
    np.greater_equal: "ge",
    np.bitwise_and: "and",
    np.bitwise_or: "or",
    np.bitwise_xor: "xor",
}


def unlabelled(x: Data) -> Data:
    """The array in a table, as `np.asarray` would give it. Anything else is left as it is."""
    if isinstance(x, Table):
        return array_of(x)
    if isinstance(x, PANDAS):
        return array_of(as_table(x)) if hides_value(x) else np.asarray(x)
    if is_xarray(x, "DataArray", "Variable"):
        return x.data if xarrays.holds_value(x) else np.asarray(x)
    return x


def relabelled(table: Data, array: Data) -> Data:
    """A table like the given one, around another array of its shape."""
    if is_xarray(table):
        return table.copy(deep=False, data=array)
    shell = as_table(table)
    # A value stays one even if it tracks nothing yet, since tracked cells may be written into it.
    return type(shell)(array, shell._rows, shell._header) if is_value(array) else like(shell, array)


def in_order_of(table: Data, like: Data) -> Data:
    """The array in `table`, with its cells in the order of those of `like`, if both have labels."""
    if is_table(table) and is_table(like) and is_xarray(table) == is_xarray(like):
        if is_xarray(table):
            return unlabelled(table.reindex_like(like).transpose(*like.dims))
        table = conformed(table, as_table(like), 0, fill=None)
    return unlabelled(table)


def holds_value(table: Data) -> bool:
    """Whether algrad must compute with this table."""
    return isinstance(table, Table) or (is_xarray(table) and xarrays.holds_value(table))


def hides_value(table: Data) -> bool:
    """As `holds_value`, but also searches pandas' columns of objects, which takes longer."""
    if not isinstance(table, PANDAS):
        return holds_value(table)
    if table.ndim == 2:
        places = [j for j, dtype in enumerate(table.dtypes) if dtype == _OBJECT]
        return any(hides_value(table.iloc[:, j]) for j in places)
    return table.dtype == _OBJECT and any(map(is_value, table.to_numpy()))


def as_node(table: Data) -> Data:
    """A table as a node of a tree, whose leaves are its arrays."""
    return xarrays.ContainerNode(table) if is_xarray(table) else as_table(table)


def elements_of(table: Data, transform: str) -> Data:
    """The array for vmap or scan to map over. A row of a larger table would need its labels."""
    if len(shape_of(table)) != 1:
        kind = as_table(table)._pandas_type if isinstance(table, Table) else type(table)
        raise UnsupportedError(
            f"{transform} cannot map over a {kind.__name__}",
            "Map over its columns one by one, or over the array from .to_numpy()."
            + (" To share it, give it None in in_axes." if transform == "vmap" else ""),
        )
    return unlabelled(table)


def _keeps_labels(operands: Args) -> bool:
    """Whether the result is a table. A Tensor follows PyTorch's rules, which know no labels."""
    if any(is_value(x) and type(x) is not Value for x in operands):
        return False
    # To xarray, a table of pandas' is just an array.
    return any(map(is_xarray, operands)) or calling_library() != "xarray"


def _elementwise(function: Function, operands: Args, nout: int = 1) -> Data:
    first = next(filter(is_table, operands))
    if not is_xarray(first):
        return arithmetic.elementwise(
            function, *(unlabelled(x) if is_xarray(x) else x for x in operands)
        )
    operands = [x if is_xarray(x) else unlabelled(x) for x in operands]
    if is_xarray(first, "Dataset") or all(is_table(x) or fits(x, first) for x in operands):
        return xarrays.elementwise(function, operands, nout)
    return function(*map(unlabelled, operands))


def bind_tables(g: Algebra, op: Operation, args: Args) -> Data:
    """An operation with a table among its arguments. Only an operator on a value keeps labels."""
    if len(args) == 2 and is_in_operator() and _keeps_labels(args):
        if op is MATMUL and not any(map(is_xarray, args)):
            return arithmetic.product(*args)
        if isinstance(op, Elementwise):
            name = _OPERATORS.get(getattr(np, op.name, None))  # type: ignore[arg-type]
            return _elementwise(arithmetic.OPERATORS[name] if name else partial(g.bind, op), args)
    return g.bind(op, *map(g.asarray, args))


def ufunc_on_tables(ufunc: np.ufunc, name: str, args: Args, options: dict[str, Data]) -> Data:
    """The method `name` of a ufunc, with a table among its arguments."""
    function, first = getattr(ufunc, name), next(filter(is_table, args), None)
    keeps, is_pandas = _keeps_labels(args), not any(map(is_xarray, args))
    if first is not None and keeps and name == "__call__" and not options.keys() & {"out", "where"}:
        if ufunc is np.matmul and is_pandas:
            return arithmetic.product(*args)
        if ufunc in _OPERATORS and is_pandas and not options:
            return arithmetic.operate(_OPERATORS[ufunc], *args)
        if ufunc.signature is None:
            return _elementwise(partial(ufunc, **options), args, ufunc.nout)
    if (name == "at" and is_table(args[0])) or any(map(is_table, options.get("out", ()))):
        raise UnsupportedError("a ufunc cannot write into a table", "Assign its result instead.")
    if sum(map(is_table, args)) > 1 and name == "__call__":
        args = [_elementwise(lambda *xs, i=i: xs[i], args) for i in range(len(args))]
        first = next(filter(is_table, args))
    y = function(*map(unlabelled, args), **{key: unlabelled(x) for key, x in options.items()})
    if first is None or not (keeps and is_pandas):
        return y
    table = as_table(first)
    if name in ("__call__", "accumulate") and shape_of(y) == table.shape:
        return like(table, y)
    if name == "reduce" and table.ndim == 2 and len(shape_of(y)) == 1:
        return new_table(y, labels_on(table, 1 - options.get("axis", 0) % 2), None, Series)
    return y


def function_on_tables(
    function: Function, args: Args, options: dict[str, Data], on_arrays: Function | None = None
) -> Data:
    """One of NumPy's functions. Most take a table for its array, and so ignore the labels."""
    first = args[0] if args and is_table(args[0]) and _keeps_labels(args) else None
    wraps_result = is_xarray(first) and function in _WRAPPED_BY_XARRAY
    if first is not None and function in _DELEGATING and not wraps_result:
        table = first if is_xarray(first) else as_table(first)
        if function not in (np.argsort, np.repeat) or isinstance(table, Series):
            return function.__wrapped__(table, *args[1:], **options)  # type: ignore[attr-defined]
    if function is np.clip and len(args) == 3 and not options and has_table(args[1:]):
        x = args[0] if args[1] is None else np.maximum(args[0], args[1])
        return x if args[2] is None else np.minimum(x, args[2])
    if is_table(options.get("out")):
        raise UnsupportedError("NumPy cannot write into a table", "Assign the result instead.")
    y = (on_arrays or function)(*_bare(args), **{key: _bare(x) for key, x in options.items()})
    return relabelled(first, y) if wraps_result and shape_of(y) == shape_of(first) else y


def _bare(x: Data) -> Data:
    if is_xarray(x, "Dataset"):
        raise UnsupportedError("NumPy's functions do not take a Dataset", "Pick one variable.")
    return type(x)(map(_bare, x)) if type(x) in (list, tuple) else unlabelled(x)


@method("__array_ufunc__")
def _array_ufunc(table: Table, ufunc: np.ufunc, name: str, *args: Data, **options: Data) -> Data:
    return ufunc_on_tables(ufunc, name, args, options)


@method("__array_function__")
def _array_function(table: Table, function: Data, types: Data, args: Args, options: Data) -> Data:
    return function_on_tables(function, args, options)
