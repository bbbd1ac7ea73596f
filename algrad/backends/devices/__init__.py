"""Computes on other libraries' arrays through the Array API, on whichever device holds them.

`algebra` moves constants to the device and applies NumPy's type promotion. Each other module has a
table `RULES`, from an operation's class to the function that computes it with the Array API.
`jax` adds the rules that JAX needs, whose arrays cannot be written to and whose errors are silent.
"""

from algrad.backends.devices.algebra import Device, device_algebra, library_algebra

__all__ = ["Device", "device_algebra", "library_algebra"]
