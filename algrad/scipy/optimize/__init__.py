"""`scipy.optimize`, which can use algrad's derivatives but cannot be differentiated."""

import scipy.optimize

from algrad.scipy.refusals import fallback_getattr

__getattr__ = fallback_getattr(
    scipy.optimize,
    "scipy.optimize",
    "Solve with ag.stop_gradient(parameters), then take one Newton step in ordinary array code: "
    "that has the\n  solution's first derivative. Or define the solver as an ag.Operation.",
)
