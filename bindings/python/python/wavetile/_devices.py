"""The devices that this process has opened."""

import functools
import os
import sys

from wavetile._native import Device

opened = functools.cache(Device)

# A child opens its own: a thread of its parent may have held one of a device's locks at the fork.
os.register_at_fork(after_in_child=opened.cache_clear)


@functools.lru_cache(maxsize=1)
def _amd_gpu_after(imports: int) -> str | None:
    """Looks again after each import, since one such as PyTorch's may bring a HIP that could not be found before."""
    try:
        return Device("hip").name
    except RuntimeError:
        return None


def default_device() -> Device:
    """Where arrays in the host's memory go: to `WAVETILE_DEVICE`, else the first supported GPU, else the emulator."""
    device = opened(None)
    return opened(_amd_gpu_after(len(sys.modules))) if device.fallback_reason else device


def choose(asked: str | Device | None, holder: str | None) -> Device:
    """The device that was asked for, or else the GPU that holds the arrays, or else the default."""
    if asked is None:
        return default_device() if holder is None else opened(holder)
    if isinstance(asked, Device):
        return asked
    if isinstance(asked, str):
        return opened(asked)
    raise TypeError(f"device must be a name such as 'hip:0' or a wavetile.Device, not {asked!r}")


def choose_for(asked: str | Device | None, name: str, holder: str | None) -> Device:
    """The same, but another GPU than the holder of the array `name` is refused before anything is prepared there."""
    chosen = choose(asked, holder)
    if asked is not None and holder not in (None, chosen.name):
        raise ValueError(f"{name} is on {holder}, so it cannot be used on {chosen.name}")
    return chosen
