"""`scipy.ndimage`: Gaussian filters, and interpolation between pixels.

>>> import algrad as ag, numpy as np
>>> image = np.array([[0.0, 1.0], [4.0, 5.0]])
>>> ag.grad(lambda at: map_coordinates(image, at[:, None], order=1)[0])(np.array([0.5, 0.5]))
array([4., 1.])
"""

import scipy.ndimage

from algrad.scipy.ndimage.gaussian import gaussian_filter, gaussian_filter1d
from algrad.scipy.ndimage.resampling import map_coordinates
from algrad.scipy.refusals import fallback_getattr

__all__ = ["gaussian_filter", "gaussian_filter1d", "map_coordinates"]

__getattr__ = fallback_getattr(
    scipy.ndimage,
    "scipy.ndimage",
    "Write a shift, zoom or rotation with map_coordinates, and a linear filter with "
    "gaussian_filter\n  or algrad.scipy.signal.convolve. Those take values.",
)
