"""The manual builds without a warning, and its reference is complete."""

import dataclasses
import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import algrad as ag

DOCS = Path(__file__).parents[1] / "docs"
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (ag, ag.nn)
    for name in module.__all__
    if name != "nn"
}
# Their methods are one-line formulas, whose parameters the page explains once for all.
PROTOCOLS = ag.Core, ag.Array, ag.Linked, ag.Arith, ag.Analytic, ag.Compare, ag.Matrix


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    command = [sys.executable, "-m", "sphinx", "-W", "-q", DOCS, folder]
    build = subprocess.run(command, capture_output=True, text=True)
    assert build.returncode == 0, build.stderr
    return folder


def test_every_public_name_is_on_one_page_to_which_the_index_links(site):
    pages = {page.name: page.read_text("utf-8") for page in (site / "api").glob("*.html")}
    index = (site / "api.html").read_text("utf-8")
    for name in PUBLIC:
        homes = [page for page, text in pages.items() if f'id="{name}"' in text]
        assert len(homes) == 1, (name, homes)
        assert index.count(f'href="api/{homes[0]}#{name}"') == 1, name


def test_the_front_page_links_to_every_page():
    linked = re.findall(r"^- \[.*?\]\((.*?)\)", (DOCS / "index.md").read_text("utf-8"), re.M)
    assert sorted([*linked, "index.md"]) == sorted(page.name for page in DOCS.glob("*.md"))


def documented_callables():
    """Public functions and classes, and the methods that have a meaning of their own."""
    for name, x in PUBLIC.items():
        if x not in (ag.Value, ag.Tensor):  # only algrad calls their constructors
            yield name, x
        if inspect.isclass(x) and x not in (*PROTOCOLS, ag.Value):
            for key, member in vars(x).items():
                is_numpys = x is ag.Tensor and hasattr(np.ndarray, key)
                # An override with no docstring means what the method of its base class does.
                if inspect.isfunction(member) and member.__doc__ and not is_numpys:
                    yield from [(f"{name}.{key}", member)] * (key[0] != "_")


def parameters_of(x):
    names = inspect.signature(x).parameters
    return [name for name in names if name != "self" and name[0] != "_"]


def test_every_parameter_is_explained_in_order():
    wrong = {}
    for name, x in documented_callables():
        # The fields of a result are listed as its attributes.
        field = "param|ivar" if dataclasses.is_dataclass(x) else "param"
        explained = re.findall(rf"^:(?:{field}) (\w+): \S", inspect.getdoc(x), re.M)
        if explained != parameters_of(x):
            wrong[name] = explained, parameters_of(x)
    assert wrong == {}


def test_every_function_says_what_it_returns():
    def returns_something(f):
        return inspect.signature(f).return_annotation not in (None, "None")

    functions = {name: x for name, x in PUBLIC.items() if inspect.isfunction(x)}
    silent = [name for name, f in functions.items() if ":returns: " not in f.__doc__]
    assert [name for name in silent if returns_something(functions[name])] == []
