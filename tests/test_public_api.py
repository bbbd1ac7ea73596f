"""The public names and signatures are a promise: public_api.txt may only gain lines.

`python tests/test_public_api.py` prints today's.
"""

import inspect
from importlib import import_module
from pathlib import Path

import pytest

WITH_SIGNATURES = "algrad", "algrad.nn"
# These have the signatures of the functions that they stand in for.
NAMES_ONLY = (
    *("algrad.numpy", "algrad.numpy.linalg", "algrad.numpy.fft", "algrad.scipy"),
    *("algrad.scipy.special", "algrad.scipy.linalg", "algrad.scipy.stats", "algrad.math"),
    *("algrad.scipy.sparse", "algrad.scipy.sparse.linalg", "algrad.scipy.signal"),
    *("algrad.scipy.ndimage", "algrad.scipy.interpolate", "algrad.scipy.optimize"),
    "algrad.scipy.integrate",
)
MADE_BY_ALGRAD = "Value", "Tensor", "Report", "Finding"  # their constructors are private


class Named(str):
    __repr__ = str.__str__


def signature(f):
    def plain(parameter):
        default = parameter.default
        if default is not parameter.empty and hasattr(default, "__name__"):
            default = Named(default.__name__)
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(f).parameters.values()
    return str(inspect.Signature([plain(p) for p in parameters if not p.name.startswith("_")]))


def public_objects(module):
    for name in sorted(module.__all__):
        x = getattr(module, name)
        yield name, x
        if inspect.isclass(x):
            members = sorted(vars(x).items())
            yield from ((f"{name}.{key}", member) for key, member in members if key[0] != "_")


def api():
    for module in map(import_module, WITH_SIGNATURES):
        for name, x in public_objects(module):
            signed = inspect.isfunction(x) or (inspect.isclass(x) and name not in MADE_BY_ALGRAD)
            yield f"{module.__name__}.{name}{signature(x) if signed else ''}"
    for module in map(import_module, NAMES_ONLY):
        yield from (f"{module.__name__}.{name}" for name in sorted(module.__all__))


def test_the_api_is_the_one_promised():
    assert list(api()) == Path(__file__).with_name("public_api.txt").read_text().splitlines()


def test_every_module_of_the_scipy_drop_in_is_pinned():
    assert {f"algrad.scipy.{x}" for x in import_module("algrad.scipy").__all__} <= {*NAMES_ONLY}


@pytest.mark.parametrize("name", NAMES_ONLY)
def test_nothing_private_hides_a_name_of_the_original(name):
    ours, original = import_module(name), import_module(name.removeprefix("algrad."))
    others = {x for x in vars(ours) if x[0] != "_" and f"{name}.{x}" not in NAMES_ONLY}
    shared = others.difference(ours.__all__).intersection(vars(original))
    assert [x for x in shared if vars(ours)[x] is not vars(original)[x]] == []


@pytest.mark.parametrize("module", WITH_SIGNATURES)
def test_every_public_name_is_documented(module):
    for name, x in public_objects(module := import_module(module)):
        if callable(x) or isinstance(x, property):
            owner, _, member = name.rpartition(".")
            assert inspect.getdoc(getattr(getattr(module, owner), member) if owner else x), name


if __name__ == "__main__":
    print(*api(), sep="\n")
