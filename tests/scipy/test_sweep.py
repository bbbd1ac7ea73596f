"""A few seeded points of the sweep in support/scipy_sweep, for every function and distribution."""

import pytest
from scipy_sweep.errors import ENTRIES, errors

from algrad.scipy import special, stats

TOLERANCES = {"value": 1e-6, "slope": 1e-6, "curvature": 1e-4}
# These are made of the same parts as a distribution's other methods, which are compiled.
UNCOMPILED = ".cdf", ".sf", ".logcdf", ".isf", ".pdf", ".pmf"


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.name)
def test_values_and_two_derivatives_agree_with_mpmath(entry):
    for kind, found in errors(entry, 2, compiled=not entry.name.endswith(UNCOMPILED)).items():
        assert [row for row in found if not row[0] <= TOLERANCES[kind]] == [], kind


def test_the_sweep_leaves_out_nothing_that_has_a_slope():
    swept = {entry.name.partition(".")[0] for entry in ENTRIES}
    assert {*special.__all__, *stats.__all__} - swept == {"gammasgn"}
