"""Makes a function or model of PyTorch or JAX into one that a dry run can call."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType

from algrad.algebra import trees
from algrad.algebra.arraytype import ArrayType, Data
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Args
from algrad.algebra.trees import Tree
from algrad.backends.drivers import vjp_flat
from algrad.backends.plain import owner, running
from algrad.checks.dry.backward import CountedGraph
from algrad.checks.dry.interpreter import DryRun
from algrad.checks.dry.model_run import ModelRun
from algrad.checks.dry.request import map_specs
from algrad.frontends.libraries import LIBRARIES, Translator, forward_of, model_of, translator
from algrad.frontends.translation.observer import Observer
from algrad.introspection import package_of
from algrad.transforms.custom import custom_vjp

# The packages whose classes tell which library a model or an array belongs to.
_PACKAGES = {"torch": "torch", "jax": "jax", "jaxlib": "jax", "equinox": "jax", "flax": "jax"}
_BFLOAT16 = re.compile(r"^\s*(bfloat16|bf16)(?=\s*\[)")


def library_of_class(kind: type) -> str | None:
    packages = (package_of(base.__module__) for base in getattr(kind, "__mro__", ()))
    return next((_PACKAGES[name] for name in packages if name in _PACKAGES), None)


def library_of(f: Callable[..., Tree], specs: Sequence[Tree]) -> str | None:
    """The library that `f`, the object that it is a method of, or one of its arguments is from.

    NumPy code may be given another library's arrays, so those count only if `f` names that one.
    """
    code, space = getattr(f, "__code__", None), getattr(f, "__globals__", {})
    modules = [space.get(name) for name in code.co_names] if code else []
    named = {package_of(x.__name__) for x in modules if type(x) is ModuleType}
    for x in model_of(f), *trees.leaves_of(specs):
        library = library_of_class(type(x))
        if library and (library in named or not hasattr(x, "dtype") or callable(x)):
            return library
    return None


def advise_on_library(run: ModelRun) -> None:
    """Suggest `library` where a run without it has stopped in code that imports one."""
    if run.request.library or not run.stop or run.stop.severity != "note" or run.needs_data:
        return
    modules = (x for names in run.stopped_in[-1:] for x in names.values() if type(x) is ModuleType)
    imported = {package_of(module.__name__) for module in modules}
    if options := " or ".join(f'library="{name}"' for name in LIBRARIES if name in imported):
        run.stop.advice = f"If this is not NumPy code, pass {options}, or --library to the command."


@dataclass(eq=False)
class Translated:
    """A tree whose leaves are the model's weights. The model itself is hidden in `translator`."""

    weights: Args
    translator: Translator
    name: str

    def __post_init__(self) -> None:
        self.__name__, self.__wrapped__ = self.name, forward_of(self.translator.function)

    def __call__(self, /, *args: Tree, **options: Tree) -> Tree:
        run = next(g for g in reversed(running()) if isinstance(g, DryRun))
        run.elides = False
        return self.translator(args, options, self.weights, DryObserver(run))


trees.register_node(
    Translated,
    lambda x: (x.weights, (x.translator, x.name)),
    lambda rest, xs: Translated(xs, *rest),
)


def translate(
    library: str,
    f: Callable[..., Tree],
    specs: Sequence[Tree],
    options: Mapping[str, Tree],
    out: Tree,
) -> tuple[Translated, tuple[Tree, ...], Mapping[str, Tree], Tree]:
    """The arguments of `check` in algrad's terms."""
    translated = translator(library, f)

    def declared(spec: Data) -> Data:
        if not isinstance(spec, str):
            return spec if type(spec) is tuple else translated.as_spec(spec)
        translated.uses_bfloat16 |= bool(_BFLOAT16.match(spec))
        return _BFLOAT16.sub("float16", spec)

    named = f.func if type(f) is partial else f
    weights, name = translated.weight_types(), getattr(named, "__name__", type(named).__name__)
    specs, options, out = map_specs(declared, [list(specs), dict(options), [out]])
    return Translated(weights, translated, name), tuple(specs), options, out[0]


class DryObserver(Observer):
    def __init__(self, run: DryRun) -> None:
        self.dry = self._run = run

    def note(self, reason: str, advice: str = "") -> None:
        recorder = self._run.recorder
        diagnostic = recorder.diagnostic("note", reason, recorder.where())
        recorder.diagnostics.append(replace(diagnostic, advice=advice, pins=None))

    @contextmanager
    def kernel(self, linted: bool) -> Iterator[None]:
        lints = self._run.recorder.lints
        was_muted, lints.is_muted = lints.is_muted, lints.is_muted or not linted
        try:
            with self._run.ledger.fused():
                yield
        finally:
            lints.is_muted = was_muted

    def fused(self, function: Callable[..., Data], *args: Data) -> Data:
        """The backward pass runs `function` again, at no cost, and keeps no temporaries either."""
        wanted = [is_value(x) and x.link is not None for x in args]
        if not any(wanted) or not isinstance(owner(*args), CountedGraph):
            return function(*args)

        def backward(saved: Args, cotangent: Data) -> Args:
            with self.kernel(linted=False):
                with self._run.repeated(0):
                    pullback = vjp_flat(self._run, lambda _, *xs: [function(*xs)], saved, wanted)[1]
                cotangents = tuple(pullback([cotangent]))
                del pullback  # and with it the temporaries
            return cotangents

        custom = custom_vjp(function)
        custom.defvjp(lambda *xs: (function(*xs), xs), backward)
        return custom(*args)

    def enter_module(self, name: str, kind: str, parameters: int) -> None:
        self._run.submodules.enter(name, kind, parameters)

    def leave_module(self, results: Sequence[ArrayType]) -> None:
        self._run.submodules.leave(results)
