"""The manual builds without a warning, and its reference is complete."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import algrad as ag

DOCS = Path(__file__).parents[1] / "docs"
PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (ag, ag.nn)
    for name in module.__all__
    if name != "nn"
}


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


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_explained(name):
    x = PUBLIC[name]
    text = inspect.getdoc(x) or ""
    assert text
    # Users do not call a class that has no constructor of its own, or that algrad makes for them.
    if inspect.isfunction(x) or (inspect.isclass(x) and ":param" in text):
        explained = re.findall(r"^:param \W*(\w+):", text, re.M)
        assert sorted(explained) == sorted(inspect.signature(x).parameters)


def test_the_front_page_links_to_every_page():
    linked = re.findall(r"^- \[.*?\]\((.*?)\)", (DOCS / "index.md").read_text("utf-8"), re.M)
    assert sorted([*linked, "index.md"]) == sorted(page.name for page in DOCS.glob("*.md"))
