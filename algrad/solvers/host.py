"""Runs one of SciPy's solvers on plain numbers: now if they are at hand, or else from a program."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from algrad.algebra import trees
from algrad.algebra.arraytype import BOOL, FLOAT, INT, ArrayType, Data
from algrad.algebra.dispatch import is_value
from algrad.algebra.handlers import DATA_ERRORS, rerun_if_handled
from algrad.algebra.operation import Args
from algrad.algebra.protocols import Algebra
from algrad.algebra.questions import peek
from algrad.algebra.trees import Tree
from algrad.backends.eval import NUMPY
from algrad.backends.interpreter import unboxed
from algrad.backends.plain import owner
from algrad.control.callback import Callback
from algrad.control.cond import bind_cond
from algrad.control.opaque import sample
from algrad.errors import NeedsDataError, UsageError
from algrad.solvers.closure import Untraced

Fields: TypeAlias = Mapping[str, ArrayType | type[str]]
# Takes an algebra, and gives whether it succeeded and each field.
Shortcut: TypeAlias = Callable[[Algebra], tuple[Data, Mapping[str, Data]]]

COUNT, FLAG, REAL = ArrayType((), INT), ArrayType((), BOOL), ArrayType((), FLOAT)
_TEXTS: dict[int, str] = {}


class Message:
    """A solver's message while only its code has a type. As a tree's leaf, it ends as a string."""

    def __init__(self, code: Data) -> None:
        self.code = code

    @classmethod
    def of(cls, code: Data) -> Data:
        """A string or an array of them, unless the code is still a value."""
        if not isinstance(code, np.ndarray | np.integer | int):
            return cls(code)
        texts = np.array([_TEXTS.get(x, "") for x in np.ravel(code).tolist()], str)
        return texts.reshape(np.shape(code)) if np.ndim(code) else str(texts[0])

    @classmethod
    def among(cls, texts: Sequence[str], index: Data) -> Data:
        """The text at an index, which may be a value."""
        return cls.of(owner(index).getitem(np.array([*map(_code_of, texts)]), index))

    def __str__(self) -> str:
        try:
            return _TEXTS[int(self.code)]
        except NeedsDataError:
            raise
        except UsageError:  # it has left its trace inside an exception
            return _TEXTS.get(sample(self.code), repr(self))

    def __repr__(self) -> str:
        return "<message>"

    def __eq__(self, other: object) -> Data:
        return self.code == (other.code if isinstance(other, Message) else _code_of(str(other)))

    def __ne__(self, other: object) -> Data:
        return ~(self == other)

    def __contains__(self, part: str) -> bool:
        return part in str(self)

    def __add__(self, other: str) -> str:
        return str(self) + other

    def __radd__(self, other: str) -> str:
        return other + str(self)


def _code_of(text: str) -> np.int64:
    _TEXTS[code := zlib.crc32(text.encode())] = text
    return np.int64(code)


class Later:
    """An argument for SciPy that is made only once the values among its `parts` are numbers."""

    def __init__(self, make: Callable[..., Data], **parts: Tree) -> None:
        self.make, self.parts = make, parts


trees.register_node(Message, lambda x: ([x.code], None), lambda _, codes: Message.of(*codes))
trees.register_node(Later, lambda x: ([x.parts], x.make), lambda make, parts: make(**parts[0]))


def solve(
    label: str,
    solver: Callable[..., Data],
    arguments: Mapping[str, Tree],
    fields: Callable[[], Fields],
    shortcut: Shortcut | None = None,
) -> dict[str, Data]:
    """The mapping that `solver(**arguments)` gives, with no derivatives.

    If an argument lacks contents, it has only the `fields`, and the solver runs when the program
    does. It then does not run at all where the `shortcut`, which is array code, succeeds.
    """
    leaves, structure = trees.flatten(dict(arguments))
    leaves = [unboxed(x) if is_value(x) else NUMPY.copy(x) for x in leaves]
    places = [i for i, x in enumerate(leaves) if is_value(x)]
    values = [leaves[i] for i in places]
    leaves = [None if is_value(x) else x for x in leaves]  # a program must not keep the values

    def run(*numbers: Data) -> Data:
        given = dict(zip(places, numbers))
        parts = [x.on_numbers if isinstance(x, Untraced) else x for x in leaves]
        return solver(**structure.unflatten([given.get(i, x) for i, x in enumerate(parts)]))

    if all(peek(x) is not None for x in values):
        return dict(run(*(NUMPY.copy(peek(x)) for x in values)))
    for x in leaves:
        if isinstance(x, Untraced):
            raise x.error
    types, g = fields(), owner(*values)
    rerun_if_handled(DATA_ERRORS)
    op = Callback(label, lambda *xs: _encoded(run(*xs), types), [*map(_stored, types.values())])
    fixed = [g.stop_gradient(x) for x in values]
    if shortcut is None:
        ys = g.bind(op, *fixed)
    else:
        with np.errstate(all="ignore"):
            succeeded, quick = shortcut(g)
        ready = [_code_of(quick[k]) if of is str else quick[k] for k, of in types.items()]
        ys = bind_cond(g, succeeded, lambda h: ready, lambda h: h.bind(op, *fixed))
    return {name: Message(y) if of is str else y for (name, of), y in zip(types.items(), ys)}


def _stored(of: ArrayType | type[str]) -> ArrayType:
    return of if isinstance(of, ArrayType) else COUNT


def _encoded(result: Mapping[str, Data], fields: Fields) -> Args:
    """The fields as arrays. One that the solver did not report is NaN, or 0 if it is a count."""
    ys = []
    for name, of in fields.items():
        y = result.get(name)
        if not isinstance(of, ArrayType):
            ys.append(_code_of(str(y)))
        elif y is None or (of == COUNT and y != y):
            ys.append(np.full(of.shape, np.nan if of.dtype.kind in "fc" else 0))  # type: ignore[arg-type]
        else:
            y = np.asarray(y.toarray() if hasattr(y, "toarray") else y, of.dtype)
            ys.append(y.reshape(of.shape))  # type: ignore[arg-type]
    return ys
