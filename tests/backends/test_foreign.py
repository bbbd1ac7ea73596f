from decimal import Decimal

import numpy as np
import pytest

import algrad as ag


class Money:
    def __init__(self, amount):
        self.amount = Decimal(str(getattr(amount, "amount", amount)))

    def __algebra__(self):
        return Ledger()


class Ledger(ag.Algebra):
    def constant(self, x):
        return Money(x)

    def apply(self, op, *args):
        if op.name == "add":
            return Money(Money(args[0]).amount + Money(args[1]).amount)
        if op.name == "multiply":
            return Money(Money(args[0]).amount * Money(args[1]).amount)
        return super().apply(op, *args)


def cubic(x):
    return x * np.square(x) + x


def test_transforms_take_the_values_of_a_users_algebra():
    x = Money("0.1")
    value, slope = ag.value_and_grad(cubic)(x)
    assert (value.amount, slope.amount) == (Decimal("0.101"), Decimal("1.03"))
    assert ag.grad(ag.grad(cubic))(x).amount == Decimal("0.6")
    assert ag.jvp(cubic, (x,), (Money(2),))[1].amount == Decimal("2.06")
    assert ag.jit(ag.grad(cubic))(x).amount == Decimal("1.03")


def test_a_users_algebra_falls_back_on_evaluate_and_then_refuses():
    class Cubic(ag.Elementwise):
        def evaluate(self, xp, x):
            return x * xp.square(x) + x

    assert Cubic()(Money("0.1")).amount == Decimal("0.101")
    with pytest.raises(ag.UnsupportedError, match="Ledger has no operation exp"):
        ag.grad(np.exp)(Money(1))
