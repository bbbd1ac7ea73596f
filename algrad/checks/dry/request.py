"""The arguments of `check`, parsed: the function, and the inputs to call it with."""

from __future__ import annotations

import difflib
import inspect
import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import optree

from algrad.algebra import trees
from algrad.algebra.arrays import as_shape
from algrad.algebra.arraytype import FLOAT, ArrayType, Data, DType, type_of
from algrad.algebra.protocols import Algebra
from algrad.algebra.tables import is_table
from algrad.algebra.trees import Tree
from algrad.checks.dry.copies import look_into, stored_arrays
from algrad.checks.dry.declared import Declared
from algrad.checks.dry.facts import RunConfig
from algrad.checks.dry.holdings import Holdings, Reach
from algrad.errors import ArgumentError, Location, UsageError
from algrad.shapes.conditions import Condition, solve
from algrad.shapes.sizes import Dim, Size, names_of, substitute
from algrad.shapes.specs import canonical_name, parse_conditions, parse_spec
from algrad.tensors import Tensor
from algrad.transforms.arguments import Argnums, places

ALGEBRA = object()  # a placeholder for the argument in which a function takes its algebra
_TEXT = re.compile(r"(typing\.)?(str\b|Literal\[|Optional\[str])")


@dataclass(frozen=True)
class Input:
    type: ArrayType
    requires_grad: bool | None = None  # None unless it is a Tensor
    table: Data = field(default=None, compare=False)  # of pandas or xarray, to take labels from
    word: str = ""  # the spec, if it could as well be a setting


@dataclass(frozen=True)
class Setting:
    """An argument that goes to the function as it is, even if it looks like a spec."""

    value: object


@dataclass
class CheckRequest:
    """One call of `check`. `leaves` are those of `(f, args, options)`: a model is a tree too."""

    name: str
    leaves: list[Data]
    structure: trees.Structure
    parameters: list[int]  # the places of the leaves that a gradient is taken for
    holdings: Holdings
    stored_parameters: list[Data]  # the arrays in ordinary objects that count as parameters
    parameters_in: str
    grad: bool
    out: Tree  # of `Declared`, or None
    config: RunConfig
    location: Location | None  # where to report what belongs to no line
    library: str | None  # "torch" or "jax", if the code is translated

    @property
    def inputs(self) -> list[ArrayType]:
        stored = map(type_of, stored_arrays(self.holdings, Reach.OWNED))
        return [*(leaf.type for leaf in self.leaves if isinstance(leaf, Input)), *stored]


def make_request(
    f: Callable[..., Tree],
    args: Sequence[Tree],
    options: Mapping[str, Tree],
    out: Tree,
    sizes: Mapping[str, int],
    assume: Iterable[str],
    grad: bool | Argnums,
    independent: str | None = None,
    library: str | None = None,
) -> CheckRequest:
    as_input = partial(_input, default=np.dtype(np.float32) if library else FLOAT)
    model = trees.tree_map(lambda x: _input(x) if hasattr(x, "dtype") else x, f)
    args = _with_algebra(f, list(args), options)
    texts = _text_parameters(f)
    args = [
        x if i in texts and isinstance(x, str) else map_specs(as_input, x)
        for i, x in enumerate(args)
    ]
    whole = model, args, {name: map_specs(as_input, arg) for name, arg in options.items()}
    leaves, structure = trees.flatten(whole)
    dims = [n for leaf in leaves if isinstance(leaf, Input) for n in leaf.type.shape]
    config = _initial_config(dims, sizes, [assume] if isinstance(assume, str) else list(assume))
    holdings = look_into(f, leaves)
    fixed = {n for x in stored_arrays(holdings) for n in x.shape}
    config, aliases = replace(config, avoided=config.avoided | fixed), _aliases(config)
    leaves = [_renamed(leaf, aliases) for leaf in leaves]
    if independent is not None:
        config = replace(config, independent=_batch_name(independent, leaves))
    parameters, stored, holder = _parameters(model, args, leaves, grad)
    declared = map_specs(_declared, out)
    named = f.func if type(f) is partial else f
    name = getattr(named, "__name__", type(named).__name__)
    return CheckRequest(
        name,
        leaves,
        structure,
        parameters,
        holdings,
        stored,
        holder,
        grad is not False,
        declared,
        config,
        _definition_site(f),
        library,
    )


def map_specs(function: Callable[[Data], Data], tree: Tree) -> Tree:
    if type(tree) is tuple and not tree:  # inside a tree it is an empty branch
        return function(tree)
    return optree.tree_map(function, tree, is_leaf=is_spec, namespace=trees.NAMESPACE)


def is_spec(x: object) -> bool:
    """Whether `x` is a tuple that is one spec, and not a tree of them."""
    is_shape = type(x) is tuple and bool(x) and all(map(_is_size, x))
    return is_shape or isinstance(x, Declared)


def _is_size(x: object) -> bool:
    return type(x) is int or isinstance(x, Size | np.integer)


def _input(spec: Data, default: DType = FLOAT) -> Data:
    if isinstance(spec, Setting):
        return spec.value
    if isinstance(spec, str):
        shape, dtype = parse_spec(spec)
        word = spec if re.fullmatch(r"[^\W\d][\w-]*", spec) else ""
        return Input(ArrayType(shape, default if dtype is None else dtype), word=word)
    if type(spec) is tuple:
        shape = as_shape(spec)
        if any(type(n) is int and n < 0 for n in shape):
            raise ArgumentError(f"a size cannot be negative, as in {spec}", "Use a name for it.")
        return Input(ArrayType(shape, default))
    if isinstance(spec, Algebra):
        return ALGEBRA
    if isinstance(spec, np.generic | type) or not hasattr(spec, "shape"):
        return spec
    if is_table(spec):  # one with columns of several dtypes is no array, and stays a constant
        arrays = trees.leaves_of(trees.with_table_nodes(spec))
        is_array = len(arrays) == 1 and arrays[0].shape == spec.shape
        return Input(type_of(arrays[0]), table=spec) if is_array else spec
    spec = spec.to_numpy() if hasattr(spec, "to_numpy") else spec
    return Input(type_of(spec), spec.requires_grad if isinstance(spec, Tensor) else None)


def _declared(spec: Data) -> Declared:
    if isinstance(spec, Declared):
        return spec
    if isinstance(spec, str):
        shape, dtype = parse_spec(spec)
        return Declared(shape, () if dtype is None else (dtype,))
    if not isinstance(given := _input(spec), Input):
        raise UsageError(f"out must be a spec or a tree of them, but it holds {spec!r}")
    return Declared(given.type.shape, () if type(spec) is tuple else (given.type.dtype,))


def _with_algebra(f: Callable[..., Tree], args: list[Tree], options: Mapping[str, Tree]) -> Tree:
    """The arguments, after an algebra if `f` takes one first; they must fit its signature."""
    try:
        signature = inspect.signature(f)
    except ValueError:  # some of NumPy's functions have none
        return args
    first = next(iter(signature.parameters.values()), None)
    problem = None
    for trial in [args, [ALGEBRA, *args]] if first and takes_algebra(first) else [args]:
        try:
            signature.bind(*trial, **options)
            return trial
        except TypeError as error:
            problem = problem or error
    raise UsageError(
        f"{len(args)} specs do not fit ({', '.join(signature.parameters)}): {problem}",
        "Give a spec for each argument, or annotate them all. For an algebra, pass ag.Check().",
    )


def _text_parameters(f: Callable[..., Tree]) -> set[int]:
    """The positions of the parameters whose default or annotation shows that they take text."""
    try:
        parameters = inspect.signature(f).parameters.values()
    except ValueError:
        return set()
    return {
        i
        for i, p in enumerate(parameters)
        if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
        and (isinstance(p.default, str) or p.annotation is str or _TEXT.match(str(p.annotation)))
    }


def takes_algebra(parameter: inspect.Parameter) -> bool:
    hint = parameter.annotation
    by_hint = isinstance(hint, type) and issubclass(Algebra, hint) and hint is not object
    return by_hint or parameter.name in ("g", "algebra") or str(hint).endswith("Algebra")


def _initial_config(dims: Sequence[Dim], sizes: Mapping[str, int], assume: list[str]) -> RunConfig:
    if not isinstance(sizes, Mapping):
        raise UsageError(f'sizes maps names to integers, as in {{"n": 100}}, unlike {sizes!r}')
    names = names_of(*dims)
    bound = {canonical_name(str(name)): _size(name, value) for name, value in sizes.items()}
    if not all(isinstance(text, str) for text in assume):
        raise UsageError('assume holds strings, such as "d % 4 == 0"')
    assumed = [condition for text in assume for condition in parse_conditions(text)]
    for name in sorted(bound.keys() - names) + sorted(names_of(*(c.gap for c in assumed)) - names):
        near = difflib.get_close_matches(name, names, 1)
        known = f"The names are {', '.join(sorted(names))}." if names else "They have no names."
        raise ArgumentError(
            f"no spec has a size named {name}", f"Did you mean {near[0]}?" if near else known
        )
    uncertain = {n for n in dims if isinstance(n, Size) and not n.is_nonnegative()}
    assumed += [Condition(n, ">=", 0) for n in sorted(uncertain, key=str)]
    if solve(assumed, fixed=bound) is None:
        given = [*map(str, assumed), *(f"{name} == {value}" for name, value in bound.items())]
        raise ArgumentError(f"found no sizes that meet all of: {', '.join(given)}")
    avoided = frozenset(n for n in dims if not isinstance(n, Size))
    return RunConfig(names, tuple(assumed), bound, avoided)


def _batch_name(independent: object, leaves: list[Data]) -> str:
    if not isinstance(independent, str):
        raise UsageError(f'independent is the name of a size, such as "batch", not {independent!r}')
    sizes = [n for leaf in leaves if isinstance(leaf, Input) for n in leaf.type.shape]
    names, name = names_of(*sizes) & set(map(str, sizes)), canonical_name(independent)
    if name not in names:
        near = difflib.get_close_matches(name, names, 1)
        raise ArgumentError(
            f"no spec has an axis of size {name}",
            f"Did you mean {near[0]}?" if near else 'Give the examples an axis, as in "batch d".',
        )
    return name


def _size(name: str, value: Data) -> int:
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
        raise ArgumentError(f"a size is an integer from 1 up, but {name} is {value!r}")
    return operator.index(value)


def _aliases(config: RunConfig) -> dict[str, Dim]:
    """The names that `assume` defines in terms of others, as "d == heads * k" does."""
    aliases: dict[str, Dim] = {}
    for condition in config.assumed:
        gap = substitute(condition.gap, aliases)
        if not isinstance(gap, Size):
            continue
        for atom in sorted(gap.atoms()):
            slope, rest = gap.split(atom)
            alone = atom.kind == "name" and type(slope) is int and atom not in names_of(rest)
            free = atom not in config.bound
            if condition.relation == "==" and alone and free and slope in (1, -1):
                new = {str(atom): rest * -slope}
                aliases = {name: substitute(n, new) for name, n in aliases.items()} | new
                break
    return aliases


def _renamed(leaf: Data, aliases: Mapping[str, Dim]) -> Data:
    if not isinstance(leaf, Input):
        return leaf
    shape = tuple(substitute(n, aliases) for n in leaf.type.shape)
    return replace(leaf, type=leaf.type.with_shape(shape))


def _parameters(
    model: Tree, args: Tree, leaves: list[Data], grad: bool | Argnums
) -> tuple[list[int], list[Data], str]:
    """The leaves and stored arrays to differentiate: a model's own, or the first argument's."""
    groups, start = [], 0
    for tree in (model, *args):
        stop = start + len(trees.leaves_of(tree))
        if tree is not ALGEBRA:
            groups.append(range(start, stop))
        start = stop
    own, *given = groups
    has_weights = _is_model(model) and _floating_arrays(leaves[i] for i in own)
    if isinstance(grad, bool) and (has_weights or any(isinstance(leaves[i], Input) for i in own)):
        chosen, holder = [own], ""
    else:
        numbers = [0][: len(given)] if isinstance(grad, bool) else places(grad, len(given), "grad")
        chosen, holder = [given[i] for i in numbers], f"(argument {', '.join(map(str, numbers))})"
    for i in (i for group in chosen for i in group if grad is not False):
        if isinstance(leaves[i], float | np.floating):
            leaves[i] = Input(type_of(leaves[i]))
    inputs = [i for group in chosen for i in group if isinstance(leaves[i], Input)]
    found = [i for i in inputs if leaves[i].type.dtype.kind in "fc"]
    stored = _floating_arrays(leaves[i] for group in chosen for i in group)
    if grad is not False and not found and not stored:
        raise UsageError(
            f"there is nothing floating to differentiate {holder}",
            "Name the arguments by position, as in grad=(1, 2).",
        )
    return found, stored, holder


def _is_model(f: Tree) -> bool:
    """Whether its arrays are weights. Those behind a method such as `problem.loss` may be data."""
    if type(f) is partial:
        return not f.args and _is_model(f.func)
    return (
        f.__name__ in ("forward", "__call__") if inspect.ismethod(f) else not inspect.isroutine(f)
    )


def _floating_arrays(leaves: Iterable[Data]) -> list[Data]:
    arrays = stored_arrays(look_into(None, leaves), Reach.OWNED)
    return [x for x in arrays if x.dtype.kind in "fc"]


def _definition_site(f: Callable[..., Tree]) -> Location | None:
    f = inspect.unwrap(getattr(f, "func", f))
    code = getattr(f, "__code__", None) or getattr(type(f).__call__, "__code__", None)
    return code and Location(code, code.co_firstlineno, 0)
