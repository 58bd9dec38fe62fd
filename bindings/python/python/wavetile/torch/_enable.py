"""`wavetile.torch.enable`."""

import contextlib

import torch

from wavetile.torch import _inductor, _kernels, _switch


def enable(device: str | torch.device = "cuda", *, batch_invariant: bool = False) -> contextlib.ExitStack:
    """Makes wavetile the kernel of PyTorch's `mm`, `addmm`, `bmm` and `baddbmm`, in every thread, from now on.

    What wavetile cannot compute, PyTorch does, with one warning for each reason.

    Args:
        device: "cuda", which is also PyTorch's name for AMD's GPUs; or "cpu", whose tensors are copied to
            `wavetile.default_device()`.
        batch_invariant: While this call is in force, each row of those products has bits that do not depend on the
            other rows or on their number.

    Returns:
        What undoes this call, at the end of a `with` block or at its `close()`. Any other call stays in force.

    Raises:
        ValueError: The device is of another type, or has an index.
        RuntimeError: PyTorch finds no GPU, or is older than 2.9.
    """
    device_type = str(device)
    if device_type not in _switch.holds:
        raise ValueError(f"enable takes 'cuda' for all GPUs, or 'cpu', not {device!r}")
    if not _kernels.ARE_POSSIBLE:
        raise RuntimeError(f"enable needs PyTorch 2.9 or later, not {torch.__version__}")
    if device_type == "cuda" and not torch.cuda.device_count():
        raise RuntimeError(f"cannot enable wavetile on 'cuda': PyTorch {torch.__version__} finds no GPU")
    with _kernels.lock:
        _kernels.install(device_type)
        _inductor.install()
        if not _switch.holds[device_type]:
            _switch.warn_afresh()
        _switch.holds[device_type] += 1
        _switch.invariant_holds += batch_invariant
    _inductor.forget_graphs_without(device_type)
    undo = contextlib.ExitStack()
    undo.callback(_release, device_type, batch_invariant)
    return undo


def _release(device_type: str, batch_invariant: bool) -> None:
    with _kernels.lock:
        _switch.holds[device_type] -= 1
        _switch.invariant_holds -= batch_invariant
        if not _switch.holds[device_type]:
            _kernels.uninstall(device_type)
