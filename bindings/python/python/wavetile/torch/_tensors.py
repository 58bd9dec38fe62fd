"""PyTorch's tensors, allocator and streams."""

import contextlib
import functools
import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils.dlpack import to_dlpack

from wavetile._devices import choose
from wavetile._libraries import Library
from wavetile._native import Device, Operand

_TYPES = {str(dtype).removeprefix("torch."): dtype for dtype in vars(torch).values() if type(dtype) is torch.dtype}

# Older releases do not export these by DLPack, so they travel as bytes.
_BYTE_TYPES = {dtype: name for name, dtype in _TYPES.items() if name.startswith("float8_")}
_CODE_TYPES = {_TYPES[name] for name in ("float8_e8m0fnu", "float4_e2m1fn_x2") if name in _TYPES}

# The public way makes a Stream object, which takes microseconds.
_current_stream = getattr(
    torch._C, "_cuda_getCurrentRawStream", lambda index: torch.cuda.current_stream(index).cuda_stream
)

_Key = torch._C.DispatchKey
_PLAIN_KEYS = (
    "CPU",
    "CUDA",
    "AutogradCPU",
    "AutogradCUDA",
    "AutocastCPU",
    "AutocastCUDA",
    "ADInplaceOrView",
    "Negative",
)
_OTHER_KEYS = ~functools.reduce(
    operator.or_, (torch._C.DispatchKeySet(getattr(_Key, key)) for key in _PLAIN_KEYS)
).raw_repr()


def is_plain(value: Any) -> bool:
    """Whether it is just elements in memory. A sparse tensor, a wrapper or autograd's zero needs the dispatcher."""
    return (
        type(value) in (torch.Tensor, torch.nn.Parameter)
        and not torch._C._dispatch_keys(value).raw_repr() & _OTHER_KEYS
    )


def _as_codes(array: torch.Tensor) -> torch.Tensor:
    return array.view(torch.uint8) if array.dtype in _CODE_TYPES else array


class _Torch(Library):
    name = "a torch.Tensor"

    def accept(self, name: str, value: Any) -> Any:
        return value if isinstance(value, torch.Tensor) and not value.is_neg() else super().accept(name, value)

    def usable(self, array: torch.Tensor) -> torch.Tensor:
        # DLPack would lose a negation that is still pending.
        return self.checked(array).resolve_neg() if array.is_neg() else array

    def describe(self, array: torch.Tensor) -> Operand:
        # `__dlpack__` is written in Python and orders streams, and we use the tensor's own.
        byte_type, storage = _BYTE_TYPES.get(array.dtype), array.untyped_storage()
        capsule = to_dlpack(array.view(torch.uint8) if byte_type else array)
        return Operand.from_dlpack(capsule, byte_type, (storage.data_ptr(), storage.nbytes()))

    def describe_codes(self, array: torch.Tensor) -> Operand:
        return self.describe(_as_codes(array))

    @contextlib.contextmanager
    def preparing(self, like: torch.Tensor) -> Iterator[None]:
        if like.is_cuda and torch.cuda.is_current_stream_capturing():
            raise RuntimeError("weights cannot be prepared while a graph is captured: call w.to(device) before it")
        with _disable_current_modes(), torch.inference_mode(False):
            yield

    def destination(self, like: torch.Tensor, device: Any) -> tuple[torch.Tensor, Device | None]:
        if isinstance(device, Device) or (isinstance(device, str) and device.startswith(("emu", "hip"))):
            return super().destination(like, device)
        like = torch.empty(1, dtype=torch.uint8, device=device)
        return like, choose(None, self.describe(like).gpu) if like.is_cuda else None

    def checked(self, array: torch.Tensor) -> torch.Tensor:
        """The tensor, if it has its memory. PyTorch's copies do not look."""
        self.describe(array)
        return array

    def empty(self, like: torch.Tensor, shape: tuple[int, ...], dtype: str) -> torch.Tensor:
        # PyTorch takes longer to parse a tuple and a keyword than to allocate.
        wanted, sizes = _TYPES[dtype], shape or [()]
        return like.new_empty(*sizes) if wanted is like.dtype else like.new_empty(*sizes, dtype=wanted)

    def stream(self, array: torch.Tensor) -> int | None:
        return _current_stream(array.get_device()) if array.is_cuda else None

    def copy(self, array: torch.Tensor) -> torch.Tensor:
        return array.clone(memory_format=torch.contiguous_format)

    def contiguous(self, array: torch.Tensor) -> torch.Tensor:
        return array if array.is_contiguous() else self.checked(_as_codes(array)).contiguous()

    def update(self, array: torch.Tensor, written: torch.Tensor) -> None:
        if written is not array:
            array.copy_(written)
        elif not array.is_inference():
            torch.autograd.graph.increment_version(array)

    def dtype(self, dtype: Any) -> torch.dtype:
        name = self.dtype_name(dtype)
        if name not in _TYPES:
            raise TypeError(f"the type {name} is not supported")
        return _TYPES[name]

    def dtype_name(self, dtype: Any) -> str:
        return str(dtype).removeprefix("torch.") if isinstance(dtype, torch.dtype) else super().dtype_name(dtype)


TORCH = _Torch()
