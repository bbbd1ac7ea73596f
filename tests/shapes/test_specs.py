"""Specs as people type them, and as a fuzzer does."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from algrad.shapes.sizes import Size
from algrad.shapes.specs import SpecError, format_spec, parse_conditions, parse_spec

n, d = Size.named("n"), Size.named("d")


@pytest.mark.parametrize(
    "text",
    ["n d+1", "n, d + 1", " [ n  d+1 ] ", "(n, d+1,)", "(n d+1)", "(n) (d+1)", "n\t1+d", "n,d+ 1"],
)
def test_spellings_mean_the_same(text):
    assert parse_spec(text) == ((n, d + 1), None)


def test_scalars_dtypes_and_names():
    assert {parse_spec(text) for text in ("", " ", "()", "[]")} == {((), None)}
    assert parse_spec("float32[(n+1)//2 10]") == (((n + 1) // 2, 10), np.float32)
    assert parse_spec("bool []") == ((), np.bool_)
    assert str(parse_spec("größe 批 संख्या")[0]) == "(größe, 批, संख्या)"


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("n -1", 3),
        ("n *rest", 3),
        ("-1 d", 1),
        ("4k", 1),
        ("2(n+1)", 2),
        ("n/2", 2),
        ("n**2", 2),
        ("n,,d", 3),
        ("(n d", 5),
        ("n d]", 4),
        ("n //0", 3),
        ("float33[n]", 1),
        ("float32", 1),
        ("... d", 1),
        ("2.5", 2),
        ("n +", 4),
        ("__import__('os')", 11),
    ],
)
def test_mistakes_are_pointed_at(text, column):
    with pytest.raises(SpecError, match=f"column {column} ") as caught:
        parse_spec(text)
    assert str(caught.value).splitlines()[2].index("^") == 3 + column


@pytest.mark.parametrize(
    "text",
    [
        "n" * 10**6,
        "n " * 65,
        "(" * 400 + "n" + ")" * 400,
        "-" * 900 + "n",
        "n" + "//d" * 300,
        "*".join(f"(a{i}+b{i})" for i in range(60)),
        "9" * 900,
    ],
    ids=lambda text: text[:8],
)
def test_limits(text):
    with pytest.raises(SpecError):
        parse_spec(text)


PIECES = [*"nd012 ,()[]+-*%<é", "//", "==", "float32", "min(", "max(", " ", "n", "d"]


@settings(max_examples=1500)
@given(st.text(max_size=12) | st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_text_is_read_or_refused(text):
    try:
        spec = parse_spec(text)
    except SpecError:
        pass
    else:
        assert parse_spec(format_spec(*spec)) == spec
    try:
        conditions = parse_conditions(text)
    except SpecError:
        return
    assert conditions
