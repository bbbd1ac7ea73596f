"""Groups, padding and one dimension, against SciPy's correlation."""

import numpy as np
import pytest
from compiled import assert_compiles
from numpy.testing import assert_allclose
from scipy import signal

import algrad as ag
from algrad import nn

RNG = np.random.default_rng(0)


@pytest.mark.parametrize(("n_out", "groups"), [(6, 1), (6, 2), (4, 4), (8, 4)])
@pytest.mark.parametrize(("kind", "size"), [(nn.Conv1d, (4,)), (nn.Conv2d, (3, 2))])
def test_each_group_is_a_convolution_of_its_own_that_keeps_the_size(kind, size, n_out, groups):
    conv = kind(4, n_out, size, padding="same", groups=groups, rng=RNG)
    conv.bias = RNG.normal(size=n_out)
    x, n_in = RNG.normal(size=(2, 4, *[7] * len(size))), 4 // groups
    wide = np.pad(x, [(0, 0), (0, 0), *(((n - 1) // 2, n // 2) for n in size)])
    for channel, weight in enumerate(conv.weight):
        first = channel // (n_out // groups) * n_in
        wanted = signal.correlate(wide[:, first : first + n_in], weight[None], "valid")[:, 0]
        assert_allclose(conv(x)[:, channel], wanted + conv.bias[channel], atol=1e-12)
    assert_compiles(ag.grad(lambda conv, x: np.sum(conv(x) ** 2), (0, 1)), conv, x)
    sizes = " ".join("hw"[: len(size)])
    assert str(ag.check(conv, f"batch 4 {sizes}").output) == f"float64[batch {n_out} {sizes}]"


def test_stride_and_dilation_in_one_dimension():
    conv, x = nn.Conv1d(1, 1, 2, stride=2, dilation=3, padding="valid", rng=RNG), np.arange(9.0)
    a, b = conv.weight.ravel()
    assert_allclose(conv(x[None])[0], a * x[:6:2] + b * x[3::2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": 3}, "must divide"),
        ({"padding": "full"}, '"same" or "valid"'),
        ({"padding": "same", "stride": 2}, "stride of 1"),
        ({"stride": (1, 1)}, "one integer, not"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        nn.Conv1d(4, 6, 3, rng=RNG, **options)
