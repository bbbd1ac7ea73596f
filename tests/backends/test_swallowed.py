"""A handler that was not written for algrad's refusals must not turn one into a wrong number."""

import logging
import math

import numpy as np
import pytest
import scipy.special

import algrad as ag


def capped(x):
    try:
        return math.exp(x)
    except:  # noqa: E722
        return 1e308


def filled(x):
    y = np.zeros(2)
    try:
        y[0] = x
    except OverflowError:
        pass
    except (KeyError, Exception):
        y[0] = 0
    return y[0]


def unsupported(x):
    try:
        return scipy.special.pro_cv(1, 2, x)
    except Exception:
        return 0.0


@pytest.mark.parametrize("transform", [ag.grad, ag.jit, lambda f: lambda x: ag.vmap(f)(np.ones(2))])
@pytest.mark.parametrize("f", [capped, filled, unsupported])
def test_the_refusal_is_raised_when_the_function_returns(f, transform):
    with pytest.raises(TypeError) as caught:
        transform(f)(0.5)
    assert "test_swallowed.py caught this error" in caught.value.__notes__[0]


def test_the_way_out_works():
    with ag.adapt(capped):
        assert ag.grad(capped)(0.0) == 1 and ag.value_and_grad(capped)(1e4) == (1e308, 0)
    assert ag.check(capped, "").ok


def test_handlers_that_expect_other_types_are_trusted(capsys):
    def f(x):
        try:
            try:
                y = math.exp(x[0])
            except TypeError:
                y = np.exp(x[0])
            logging.StreamHandler().emit(logging.makeLogRecord({"msg": "%f", "args": (y,)}))
            return float(x)  # which the plain call refuses too
        except Exception:
            return y

    assert ag.grad(f)(np.zeros(2)).tolist() == [1, 0]
