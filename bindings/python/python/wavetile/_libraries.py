"""What differs from one array library to the next. PyTorch's part is in `wavetile.torch`."""

import contextlib
import logging  # noqa: F401
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from wavetile._devices import choose, opened
from wavetile._native import Device, GpuArray, Operand

# DLPack's device types, and its number for the default stream of each. The host has no streams.
_CUDA, _ROCM, _CUDA_MANAGED = 2, 10, 13
_DEFAULT_STREAMS = {_CUDA: 1, _ROCM: 0, _CUDA_MANAGED: 1}


class Library(ABC):
    """How to describe, make and copy one library's arrays."""

    name: str

    def usable(self, array: Any) -> Any:
        """The array, or a copy if it is in a form that cannot be described."""
        return array

    @abstractmethod
    def describe(self, array: Any) -> Operand:
        """A usable array as an operand."""

    def describe_codes(self, array: Any) -> Operand:
        """The same, but E8M0 and pairs of fp4 are bytes."""
        return self.describe(array.view("uint8") if array.dtype.type.__name__ == "float8_e8m0fnu" else array)

    def preparing(self, like: Any) -> contextlib.AbstractContextManager[Any]:
        """The context in which to make an array that outlives the call, on the device of `like`."""
        return contextlib.nullcontext()

    def destination(self, like: Any, device: Any) -> tuple[Any, Device | None]:
        """For weights that move to `device`: an array like those that they then give, and where to prepare them."""
        return like, None if device == "cpu" else choose(device, None)

    @abstractmethod
    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        """A new array on the device of `like`."""

    def result(self, new: Any, like: Any) -> Any:
        """What the caller gets for an array from `empty` that has been filled."""
        return new

    def stream(self, array: Any) -> int | None:
        """The caller's stream on the array's device, or None if a call must wait for its work."""
        return None

    def copy(self, array: Any) -> Any:
        """A row-major copy, or the array itself if the library cannot make one."""
        return array.copy(order="C")

    def contiguous(self, array: Any) -> Any:
        return array if array.flags.c_contiguous else self.copy(array)

    def update(self, array: Any, written: Any) -> None:
        """Called after a kernel has written `written`, which is `array` or a copy of it."""
        if written is not array:
            array[...] = written

    def dtype_name(self, dtype: Any) -> str:
        try:
            return str(np.dtype(dtype).name)
        except TypeError:
            return str(dtype).removeprefix("torch.")

    def accept(self, name: str, value: Any) -> Any:
        """An argument as a usable array."""
        if library_of(value) is not self:
            kind = type(value)
            raise TypeError(f"{name} must be {self.name} like the first array, not {kind.__module__}.{kind.__name__}")
        return self.usable(value)

    def packed(self, name: str, value: Any) -> Operand:
        """An argument as an operand that is row-major with no gaps, if the library can copy it."""
        return self.describe(self.contiguous(self.accept(name, value)))

    def allocator(self, like: Any) -> Callable[[int], Operand]:
        """What gives a launch its workspace."""
        return lambda size: self.describe(self.empty(like, (size,), "uint8"))


class _NumPy(Library):
    name = "an array on the host"

    def usable(self, array: Any) -> Any:
        only_dlpack = hasattr(array, "__dlpack__") and not hasattr(array, "__array__")
        array = np.from_dlpack(array) if only_dlpack else np.asarray(array)
        return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))

    def describe(self, array: Any) -> Operand:
        return Operand.from_numpy(array)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        return np.empty(shape, dtype)

    def result(self, new: Any, like: Any) -> Any:
        return new if new.ndim else new[()]


class _CuPy(Library):
    name = "a CuPy array"

    def usable(self, array: Any) -> Any:
        return self.copy(array) if min(array.strides, default=0) < 0 else array

    def describe(self, array: Any) -> Operand:
        # -1 asks for no ordering: the work goes on the stream that is current.
        return Operand.from_dlpack(array.__dlpack__(stream=-1))

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        with like.device:
            return sys.modules["cupy"].empty(shape, dtype)

    def stream(self, array: Any) -> int:
        with array.device:
            return int(sys.modules["cupy"].cuda.get_current_stream().ptr)


class _DLPack(Library):
    """Any other library on a GPU. It orders its work ahead of the default stream, and we wait for ours."""

    name = "a DLPack array on a GPU"

    def describe(self, array: Any, byte_type: str | None = None) -> Operand:
        stream = _DEFAULT_STREAMS[array.__dlpack_device__()[0]]
        # Producers older than DLPack 1 do not know the keyword.
        with contextlib.suppress(TypeError):
            return Operand.from_dlpack(array.__dlpack__(stream=stream, max_version=(1, 0)), byte_type)
        return Operand.from_dlpack(array.__dlpack__(stream=stream), byte_type)

    def describe_codes(self, array: Any) -> Operand:
        return self.describe(array, "uint8")

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str) -> Any:
        kind, ordinal = like.__dlpack_device__()
        return GpuArray(opened(f"{'hip' if kind == _ROCM else 'cuda'}:{ordinal}"), shape, dtype)

    def result(self, new: Any, like: Any) -> Any:
        return like.__array_namespace__().from_dlpack(new) if hasattr(like, "__array_namespace__") else new

    def copy(self, array: Any) -> Any:
        return array

    def contiguous(self, array: Any) -> Any:
        return array


NUMPY, _CUPY, _DLPACK = _NumPy(), _CuPy(), _DLPack()


def is_tensor(value: Any) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def converted(value: Any, sources: tuple[str, ...], dtype: str) -> Any:
    """An array of one of the types `sources` as one of `dtype`, on its device. Anything else stays as it is."""
    value = np.asarray(value) if isinstance(value, list | tuple) else value
    if str(getattr(value, "dtype", None)).removeprefix("torch.") not in sources:
        return value
    if is_tensor(value):
        return value.to(getattr(sys.modules["torch"], dtype))
    return value.astype(dtype) if hasattr(value, "astype") else value


def _finish_importing() -> None:
    """The first tensor imports `wavetile.torch`. A child would wait for ever on an import that another thread began."""
    if hasattr(sys.modules.get("torch"), "Tensor"):
        import wavetile.torch._dispatch  # noqa: F401


# Hooks run last to first. This one waits for code that logs, so it must run before `logging` takes its lock.
os.register_at_fork(before=_finish_importing)


def library_of(value: Any) -> Library:
    if isinstance(value, np.ndarray):
        return NUMPY
    if is_tensor(value):
        from wavetile.torch._tensors import TORCH

        return TORCH
    if isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ())):
        return _CUPY
    on_gpu = hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DEFAULT_STREAMS
    return _DLPACK if on_gpu else NUMPY


def require_writable_kind(library: Library, name: str, value: Any) -> None:
    """NumPy would make an array of a list, and what a kernel wrote there would be lost."""
    if library is NUMPY and not isinstance(value, np.ndarray):
        raise TypeError(f"{name} is written, so it must be a numpy.ndarray, not {type(value).__name__}")
