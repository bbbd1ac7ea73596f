"""docs/architecture.md describes the code as it is."""

import re
import sys
from pathlib import Path

import numpy as np
from layers import LAYERS

import algrad as ag
from algrad.compiler.pipeline import PASSES

PAGE = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text("utf-8")


def section(title):
    return PAGE.partition(f"## {title}")[2].partition("\n## ")[0]


def test_the_walk_through_a_gradient_is_what_runs():
    walk = section("One gradient")
    example = re.search(r">>> (ag\.grad.*)", walk)[1]
    steps = re.findall(r"^\d+\. \*\*`(.*?)`", walk, re.MULTILINE)
    calls, profiler = [], sys.getprofile()
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code))
    try:
        eval(example, {"ag": ag, "np": np})
    finally:
        sys.setprofile(profiler)
    remaining = (code.co_qualname for code in calls)
    assert len(steps) == 10
    assert [step for step in steps if step not in remaining] == []


def test_the_files_to_read_are_as_long_as_the_page_says():
    stated = int(re.search(r"about ([\d,]+) lines", section("The idea"))[1].replace(",", ""))
    files = re.findall(r"^\| `(.*?)`", section("The idea"), re.MULTILINE)
    texts = [(Path(ag.__file__).parent / name).read_text("utf-8") for name in files]
    assert abs(sum(text.count("\n") for text in texts) - stated) < 150


def test_the_layout_is_the_one_that_imports_obey():
    rows = re.findall(r"^\| (`.*?) \|", section("Layout"), re.MULTILINE)
    assert [re.findall(r"`(\w+)", row) for row in rows] == LAYERS


def test_every_file_that_is_named_exists():
    repository = Path(__file__).parents[1]
    paths = [
        path.as_posix() + "/" * path.is_dir()
        for folder in (Path(ag.__file__).parent, repository / "tests")
        for path in (folder, *folder.rglob("*"))
    ]
    named = re.findall(r"`([\w/]+(?:\.py|\.txt|/))`", PAGE)
    assert len(named) > 50
    assert [name for name in named if not any(path.endswith(f"/{name}") for path in paths)] == []


def test_the_passes_are_listed_in_order():
    listed = re.findall(r"^\| `(\w+)`", section("The compiler"), re.MULTILINE)
    assert listed == [run.__name__ for run in PASSES]
