"""Exports a function as Python source that needs only NumPy.

`tidy` simplifies the traced program, and `statements` writes it out. Each operation is written by
its own spelling in `expressions`, or else through its `expand`, or else as a copy of its
`evaluate`, which `preamble` makes. If that cannot be copied, the operation is refused.
"""

from __future__ import annotations

import builtins
import keyword
from collections.abc import Iterator

from algrad.algebra.trees import Structure, Tree, leaves_of
from algrad.backends.trace import Trace
from algrad.errors import ArgumentError
from algrad.shapes.sizes import Size
from algrad.transforms.arguments import Function
from algrad.transforms.described import NamedProgram, fresh_name
from algrad.transforms.export.expressions import HELPERS
from algrad.transforms.export.literals import literal
from algrad.transforms.export.statements import Writer, tupled

_RESERVED = {"np", "math", "scipy", "min", "range", "reversed", "abs", "float", "complex"}
_RESERVED |= {kind.name for kind in HELPERS}


def to_source(f: Function, *args_or_specs: Tree) -> str:
    """Write out `f` as Python code that does not need algrad.

    :param f: the function, which may be the result of transforms such as `grad`.
    :param args_or_specs: a spec or an array for each argument, as for `formula`. With named sizes,
        the code takes any sizes.
    :returns: the text of a module that defines the function. It imports NumPy, and SciPy if `f`
        needs it.

    >>> import algrad as ag, numpy as np
    >>> def loss(w, X):
    ...     return np.sum(np.sin(X @ w))
    >>> print(to_source(loss, "d", "n d"))
    import numpy as np
    <BLANKLINE>
    <BLANKLINE>
    def loss(w, X):
        n, d = np.shape(X)
        assert (np.shape(w), np.shape(X)) == ((d,), (n, d))
        return np.sum(np.sin(X @ w))
    <BLANKLINE>
    """
    described = NamedProgram(f, args_or_specs, Trace("to_source"), _RESERVED)
    if clashes := [n for n in described.sizes if n in _RESERVED or keyword.iskeyword(n)]:
        raise ArgumentError(f"a size cannot be called {clashes[0]} in Python source", "Rename it.")
    writer = Writer(described.sizes | {*described.names, *described.parameters})
    results = iter(writer.block(described.program, described.names))
    leaves = leaves_of(
        described.result([_SourceText(next(results)) for _ in described.result.leaves])
    )
    returned = _tree(described.result.structure, iter(leaves))
    body = [*_prologue(described), *writer.lines, f"return {returned}"]
    wish = getattr(f, "__name__", "<lambda>").replace("<lambda>", "function")
    name = fresh_name(wish, {*_RESERVED, *vars(builtins), *writer.preamble.definitions})
    function = "\n    ".join([f"def {name}({', '.join(described.parameters)}):", *body])
    return writer.preamble.text(function)


class _SourceText(str):
    """A leaf of the result that is source code, and not a string to be quoted."""

    __slots__ = ()


def _prologue(described: NamedProgram) -> Iterator[str]:
    """Lines that take trees apart, read the named sizes, and check the shapes."""
    inputs = dict(zip(described.names, described.program.inputs))
    for name, source in zip(described.names, described.sources):
        if name != source:
            yield f"{name} = {source}"
    unknown = set(described.sizes)
    for name, x in sorted(inputs.items(), key=lambda item: -len(item[1].shape)):
        if (sizes := list(map(str, x.shape))) and len(unknown & set(sizes)) == len(sizes):
            unknown -= set(sizes)
            yield f"{', '.join(sizes) if sizes[1:] else tupled(sizes)} = np.shape({name})"
        for axis, n in enumerate(x.shape):
            if isinstance(n, Size) and len(n.names) == 1 and n.names <= unknown:
                (size,) = n.names
                offset = n.evaluate({size: 0})
                slope = n.evaluate({size: 1}) - offset
                if n == slope * Size.named(size) + offset:
                    unknown.remove(size)
                    length = f"np.shape({name})[{axis}]"
                    length = f"({length} - {offset})" if offset else length
                    yield f"{size} = {length}" + f" // {slope}" * (slope != 1)
    if unknown:
        raise ArgumentError(
            f"no argument's shape tells the size {min(unknown)}",
            "Give that axis a name of its own.",
        )
    if arrays := {name: x.shape for name, x in inputs.items() if x.shape}:
        shapes = ", ".join(f"np.shape({name})" for name in arrays)
        expected = ", ".join(map(literal, arrays.values()))
        form = "assert ({}) == ({})" if len(arrays) > 1 else "assert {} == {}"
        yield form.format(shapes, expected)


def _tree(structure: Structure, leaves: Iterator[object]) -> str:
    """The source of a tree of results. A class that would have to be imported becomes a dict."""
    if structure.is_leaf(strict=True):
        leaf = next(leaves)
        return str(leaf) if type(leaf) is _SourceText else literal(None if callable(leaf) else leaf)
    kind, items = structure.type, [_tree(child, leaves) for child in structure.children()]
    if kind is type(None):
        return "None"
    if issubclass(kind or object, tuple | list):
        return f"[{', '.join(items)}]" if kind is list else tupled(items)
    pairs = (f"{literal(key)}: {item}" for key, item in zip(structure.entries(), items))
    return f"{{{', '.join(pairs)}}}"
