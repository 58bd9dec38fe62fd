"""The devices that this process has opened."""

import functools
import os

from wavetile._native import Device

opened = functools.cache(Device)

# A child opens its own: a thread of its parent may have held one of a device's locks at the fork.
os.register_at_fork(after_in_child=opened.cache_clear)


def default_device() -> Device:
    """Where arrays in the host's memory go: to `WAVETILE_DEVICE`, else the first supported GPU, else the emulator."""
    return opened(None)


def choose(asked: str | Device | None, holder: str | None) -> Device:
    """The device that was asked for, or else the GPU that holds the arrays, or else the default."""
    if asked is None:
        return opened(holder)
    if isinstance(asked, Device):
        return asked
    if isinstance(asked, str):
        return opened(asked)
    raise TypeError(f"device must be a name such as 'hip:0' or a wavetile.Device, not {asked!r}")
