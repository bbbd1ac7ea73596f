"""Computes on other libraries' arrays through the Array API, on whichever device holds them.

`algebra` moves constants to the device and applies NumPy's type promotion. Each other module has a
table `RULES`, from an operation's class to the function that computes it with the Array API.
"""

from algrad.backends.devices.algebra import Device, device_algebra

__all__ = ["Device", "device_algebra"]
