"""Trees of arrays in safetensors files."""

import copy
import json
import os
import random
from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import numpy as np

from algrad.algebra.arraytype import WEAK_TYPES, Data, shape_of
from algrad.algebra.trees import Tree, flatten, is_numeric, opened
from algrad.atomic import replacing
from algrad.errors import ArgumentError, UsageError
from algrad.nn.weights import (
    by_name,
    contents,
    in_style_of,
    is_on_device,
    names_of,
    refuse_hidden_weights,
)
from algrad.tensors import Tensor

_VERSION_KEY, _VERSION = "algrad.format", "1"
_GENERATOR_PREFIX = "algrad.generator."
_OLD_TORCH_MAGIC = b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"  # since PyTorch 1.6, a file is a zip
_DTYPES = {
    "BOOL": "bool",
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "C64": "complex64",
}


def save(path: str | os.PathLike[str], tree: Tree) -> None:
    """Write the arrays, numbers and random generators in `tree` to a safetensors file.

    :param path: the file. One that exists is replaced all at once or not at all.
    :param tree: a model, an optimiser's state or any other tree. Functions and the settings of
        layers are not written.
    """
    from safetensors import SafetensorError
    from safetensors.numpy import save_file

    _check_path("save(path, tree)", path)
    arrays, metadata = {}, {_VERSION_KEY: _VERSION}
    for name, leaf in _stored(tree).items():
        if isinstance(leaf, np.random.Generator):
            state = json.dumps(leaf.bit_generator.state, default=np.ndarray.tolist)
            metadata[_GENERATOR_PREFIX + name] = state
        else:
            arrays[name] = _storable(name, contents(leaf))
    if not arrays and len(metadata) == 1:
        raise ArgumentError(f"there is nothing to save in this {type(tree).__name__}")
    if "__metadata__" in arrays:
        raise ArgumentError("safetensors keeps the key '__metadata__' for itself", "Rename it.")
    with replacing(Path(path)) as temporary:
        try:
            save_file(arrays, temporary, metadata)
        except SafetensorError as error:
            raise OSError(f"could not write {path}, which is unchanged: {error}") from None


def load(path: str | os.PathLike[str], like: Tree, *, ignore: str | Iterable[str] = ()) -> Tree:
    """Read a safetensors file into the structure of a tree.

    :param path: the file.
    :param like: a tree with the file's keys and shapes, such as a newly made model. It supplies the
        functions and settings, and is not changed.
    :param ignore: keys of the file to skip, as one shell pattern or several.
    :returns: a tree like `like`, with the file's contents and dtypes. Arrays of bfloat16, which
        NumPy lacks, are widened to float32.

    >>> import algrad as ag, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(f"{folder}/w.safetensors", {"w": np.arange(3)})
    ...     load(f"{folder}/w.safetensors", like={"w": np.zeros(3, int)})
    {'w': array([0, 1, 2])}
    """
    from safetensors import SafetensorError, safe_open

    _check_path("load(path, like)", path)
    wanted, patterns = _stored(like), [ignore] if isinstance(ignore, str) else list(ignore)
    with Path(path).open("rb") as stream:  # Python's own errors name the file
        start = stream.read(512)
    try:
        with safe_open(path, framework="np") as file:
            metadata, stored = file.metadata() or {}, set(file.keys())
            generators, aliases = _generators(metadata), _aliases(metadata, stored, wanted)
            only_by_alias = {*aliases.values()} - wanted.keys()
            _check_keys([*(stored - only_by_alias), *aliases, *generators], wanted, patterns)
            read = partial(_read, file, _bfloat16_reader(Path(path)), generators)
            found = {name: read(aliases.get(name, name), leaf) for name, leaf in wanted.items()}
    except SafetensorError as error:
        if (start.startswith(b"PK") and b"data.pkl" in start) or start.startswith(_OLD_TORCH_MAGIC):
            raise ArgumentError(
                f"{path} was written by torch.save, and is not safetensors",
                "Convert it with PyTorch: safetensors.torch.save_model(model, path), or\n  "
                "nn.save(path, torch.load(old_path, weights_only=True)).",
            ) from None
        raise ArgumentError(f"{path} is truncated, or is not safetensors ({error})") from None
    except ArgumentError as error:
        raise ArgumentError(f"cannot load {path}: {error.reason}", error.advice) from None
    _keep_ties(wanted, found)
    leaves, structure = flatten(opened(like))
    named = zip(names_of(structure), leaves)
    return structure.unflatten(found[name] if _is_stored(x) else x for name, x in named)


def _aliases(metadata: dict[str, str], stored: set[str], wanted: Iterable[str]) -> dict[str, str]:
    """The key that holds each wanted weight which the file has under another name.

    `safetensors.torch.save_model` stores tied weights once, and notes the others in the metadata.
    """
    return {key: metadata[key] for key in {*wanted} - stored if metadata.get(key) in stored}


def _keep_ties(like: dict[str, Data], found: dict[str, Data]) -> None:
    """Where `like` has one Tensor under several names, make the equal ones in `found` one too."""
    first: dict[int, Tensor] = {}
    for name, leaf in like.items():
        if isinstance(leaf, Tensor):
            tied = first.setdefault(id(leaf), found[name])
            if tied is found[name] or np.array_equal(tied.data, found[name].data):
                found[name] = tied


def _check_path(usage: str, path: object) -> None:
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"the path comes first in {usage}, but this is a {type(path).__name__}")


def _is_stored(leaf: object) -> bool:
    is_array = hasattr(leaf, "dtype") and not isinstance(leaf, type)
    return is_array or is_numeric(leaf) or isinstance(leaf, np.random.Generator)


def _stored(tree: Tree) -> dict[str, Data]:
    leaves, structure = flatten(opened(tree))
    named = list(zip(names_of(structure), leaves))
    for name, leaf in named:
        refuse_hidden_weights(name, leaf)
        if isinstance(leaf, np.random.RandomState | np.random.BitGenerator | random.Random):
            raise UsageError(
                f"the state of the {type(leaf).__name__} at {name!r} cannot be kept in a file",
                "Use a generator from np.random.default_rng, whose state is.",
            )
    return by_name([(name, leaf) for name, leaf in named if _is_stored(leaf)])


def _storable(name: str, x: Data) -> Data:
    x = x if hasattr(x, "dtype") else np.asarray(x)
    dtype = getattr(x.dtype, "name", str(x.dtype).rpartition(".")[2])
    if dtype not in _DTYPES.values():
        raise ArgumentError(
            f"cannot save {name!r}, since safetensors has no dtype {dtype} that NumPy can read",
            f"Convert it to one of {', '.join(_DTYPES.values())}.",
        )
    if isinstance(x, np.ma.MaskedArray):
        raise ArgumentError(f"saving {name!r} would lose its mask", "Save data and mask apart.")
    if hasattr(x, "resolve_neg"):
        # A PyTorch tensor may be negated or conjugated only by a flag, which DLPack drops.
        x = x.numpy(force=True)
    elif is_on_device(x):
        x = np.from_dlpack(x, device="cpu")
    # safetensors writes the bytes at an array's address, whatever its strides say.
    return np.asarray(x, order="C")


def _generators(metadata: dict[str, str]) -> dict[str, str]:
    if (version := metadata.get(_VERSION_KEY, _VERSION)) != _VERSION:
        raise ArgumentError(
            f"it has format version {version!r}, and this algrad reads {_VERSION!r}",
            "Upgrade algrad.",
        )
    keys = [key for key in metadata if key.startswith(_GENERATOR_PREFIX)]
    return {key.removeprefix(_GENERATOR_PREFIX): metadata[key] for key in keys}


def _check_keys(present: Collection[str], wanted: Collection[str], patterns: list[str]) -> None:
    def listed(keys: list[str]) -> str:
        return ", ".join(map(repr, keys[:8])) + (f" and {len(keys) - 8} more" * (len(keys) > 8))

    missing, unwanted = sorted({*wanted} - {*present}), sorted({*present} - {*wanted})
    extra = [key for key in unwanted if not any(fnmatchcase(key, p) for p in patterns)]
    faults = [f"it lacks {listed(missing)}"] * bool(missing)
    faults += [f"it has the extra {listed(extra)}"] * bool(extra)
    if faults:
        advice = "Build `like` as the saved tree was built, or list extra keys in `ignore`."
        raise ArgumentError("; ".join(faults), advice)


def _read(
    file: Data, bfloat16: Callable[[str], Data], generators: dict[str, str], name: str, like: Data
) -> Data:
    if (name in generators) != isinstance(like, np.random.Generator):
        raise ArgumentError(f"{name!r} is a random generator on one side and an array on the other")
    if name in generators:
        return _restored_generator(name, generators[name], like)
    header = file.get_slice(name)
    if header.get_dtype() not in (*_DTYPES, "BF16"):
        raise ArgumentError(
            f"{name!r} has the dtype {header.get_dtype()}, which NumPy lacks",
            "Convert it to float32 with the library that wrote it.",
        )
    if (shape := tuple(header.get_shape())) != shape_of(like):
        raise ArgumentError(f"{name!r} has the shape {shape}, but {shape_of(like)} is wanted")
    array = bfloat16(name) if header.get_dtype() == "BF16" else file.get_tensor(name)
    if is_on_device(like):
        from array_api_compat import array_namespace, device

        return array_namespace(like).asarray(array, device=device(like))
    return array.item() if type(like) in WEAK_TYPES else in_style_of(like, array)


def _bfloat16_reader(path: Path) -> Callable[[str], Data]:
    """Reads entries of a valid file as float32, of which a bfloat16 is the upper half."""
    with path.open("rb") as stream:
        entries = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        body = stream.tell()

    def read(name: str) -> Data:
        start, stop = entries[name]["data_offsets"]
        halves = np.fromfile(path, "<u2", (stop - start) // 2, offset=body + start)
        return (halves.astype(np.uint32) << 16).view(np.float32).reshape(entries[name]["shape"])

    return read


def _restored_generator(name: str, state: str, like: np.random.Generator) -> np.random.Generator:
    rng = copy.deepcopy(like)
    try:
        rng.bit_generator.state = json.loads(state)
    except (ValueError, TypeError, LookupError, OverflowError) as error:
        raise ArgumentError(f"the generator {name!r} does not fit: {error}") from None
    return rng
