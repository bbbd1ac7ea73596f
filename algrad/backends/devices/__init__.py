"""Other libraries' arrays, through the Array API, on whichever device holds them.

`algebra` moves constants and settles dtypes. The other modules hold the operations that need more
than one function of the standard.
"""

from algrad.backends.devices.algebra import Device, device_algebra

__all__ = ["Device", "device_algebra"]
