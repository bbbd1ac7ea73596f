"""Specs from annotations."""

# ruff: noqa: F722, F821, UP037  (it takes jaxtyping's strings for types)

from __future__ import annotations

from typing import Annotated

import numpy as np
import pytest
from numpy.typing import NDArray

import algrad as ag

jaxtyping = pytest.importorskip("jaxtyping")
Float, Float32, Int, Shaped = jaxtyping.Float, jaxtyping.Float32, jaxtyping.Int, jaxtyping.Shaped
Array = np.ndarray


def loss(w: Annotated[Array, "d"], x: Annotated[Array, "n d"]) -> Annotated[Array, ""]:
    return np.sum(x @ w)


def test_annotations_supply_the_specs_and_the_result():
    def wrong(x: Annotated[NDArray[np.float32], "n d"]) -> Annotated[Array, "n"]:
        return x.sum(axis=0)

    assert ag.check(loss).ok
    assert "float32[d], but it is declared [n]" in ag.check(wrong).findings[0].message
    assert ag.check(wrong, out="d").ok


def test_a_transform_keeps_the_specs_and_changes_the_result():
    assert repr(ag.check(ag.jit(ag.grad(loss))).output) == "float64[d]"
    for transform in (ag.grad, ag.value_and_grad, ag.hessian, ag.jacobian, ag.checkpoint):
        assert ag.check(ag.jit(transform(loss))).ok


def test_defaults_keywords_floats_tuples_and_algebras():
    def f(
        g: ag.Algebra,
        pair: tuple[Annotated[Array, "n"], Annotated[Array, "m"]],
        rate: float,
        axis: int = 0,
        extra: Annotated[Array, "k"] | None = None,
        *,
        last: Annotated[Array, "2"],
    ) -> tuple[Annotated[Array, "n+m+k+2"], float]:
        return g.concat([*pair, extra, last], axis), rate * 2

    assert not ag.check(f).findings


def test_a_parameter_with_no_spec_is_named():
    def f(x: Annotated[Array, "n"], heads: int):
        return x

    with pytest.raises(TypeError, match="no spec for the parameter heads"):
        ag.check(f)


def test_jaxtyping_is_translated():
    def f(
        x: Float32[Array, "*batch d"], bias: Float32[Array, "#d"], rows: Int[Array, "_ cols=3"]
    ) -> Float[Array, "*batch d-1"]:
        return (x + bias)[..., 1:]

    def anonymous(x: Float[Array, "_"], y: Shaped[Array, "_"]) -> Float[Array, "_"]:
        return x + y

    def counts(x: Float[Array, "... n"]) -> Float[Array, "..."]:
        return x.argmax(axis=-1)

    report = ag.check(f)
    assert report.ok and repr(report.output) == "float32[batch d-1]"
    assert not ag.check(anonymous).ok
    assert "int64" in ag.check(counts).findings[0].message


def test_what_jaxtyping_leaves_to_the_call_is_refused():
    def f(x: Float[Array, "{size}"], size: int = 3):
        return x

    with pytest.raises(TypeError, match="depends on the arguments"):
        ag.check(f)
