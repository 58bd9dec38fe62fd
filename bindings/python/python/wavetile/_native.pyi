from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, TypeAlias, final

from numpy.typing import NDArray

from wavetile._quantized import Activations, Format

__all__ = [
    "VERSION",
    "Device",
    "Form",
    "GpuArray",
    "Kernel",
    "Layout",
    "Matrix",
    "Operand",
    "StackForm",
    "expert_layer",
    "grouped_shape",
    "multiply",
    "multiply_each",
    "multiply_groups",
    "read_shapes",
    "result_of",
    "route",
    "run_command",
    "sort_slots",
    "to_fnuz",
    "tune",
    "usual_output",
    "winner",
]

VERSION: str

@final
class Device:
    def __new__(cls, name: str | None = None) -> Device: ...
    @property
    def name(self) -> str: ...
    @property
    def chip(self) -> str: ...
    @property
    def _last_cache_bytes(self) -> int: ...
    @property
    def emulated(self) -> bool: ...
    @property
    def fallback_reason(self) -> str | None: ...

@final
class GpuArray:
    def __new__(cls, device: Device, shape: Sequence[int], dtype: str) -> GpuArray: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class Operand:
    @staticmethod
    def from_numpy(array: NDArray[Any]) -> Operand: ...
    @staticmethod
    def from_dlpack(
        capsule: object, byte_type: str | None = None, storage: tuple[int, int] | None = None
    ) -> Operand: ...
    @property
    def gpu(self) -> str | None: ...
    @property
    def dtype(self) -> str: ...
    @property
    def shape(self) -> list[int]: ...
    @property
    def has_even_rows(self) -> bool: ...
    def overlaps(self, other: Operand) -> bool: ...

@final
class Kernel:
    def __new__(cls, image: bytes) -> Kernel: ...
    @property
    def name(self) -> str: ...
    @property
    def chip(self) -> str: ...
    @property
    def instance_of(self) -> str | None: ...
    @property
    def generics(self) -> list[tuple[str, str]]: ...
    @property
    def dtypes(self) -> list[str | None]: ...
    @property
    def parameters(self) -> list[tuple[str, str, bool]]: ...
    def launch(
        self,
        device: Device,
        stream: int | None,
        grid: Sequence[int],
        values: Sequence[object],
        stated: dict[str, Sequence[int]],
    ) -> None: ...

_Located: TypeAlias = tuple[Operand, Device | None]

@final
class Matrix:
    @staticmethod
    def from_checkpoint(
        tensors: Sequence[tuple[str, _Located]], config: str, activations: Activations | None
    ) -> Matrix: ...
    @staticmethod
    def quantize(weight: _Located, format: str, activations: Activations | None) -> Matrix: ...
    @staticmethod
    def stack(experts: Sequence[Matrix]) -> Matrix: ...
    def joined(self, below: Matrix) -> Matrix: ...
    @property
    def format(self) -> Format: ...
    @property
    def shape(self) -> list[int]: ...
    @property
    def activations(self) -> Activations: ...
    def dequantize(self, out: _Located) -> None: ...
    def laid_out_for(self, device: Device, gating: str | None) -> Layout: ...

@final
class Layout:
    @property
    def form(self) -> Form | StackForm: ...
    def write(self, out: _Located) -> None: ...
    def upload(self, device: Device) -> Operand: ...

@final
class Form:
    def __new__(cls, words: Sequence[int]) -> Form: ...
    @property
    def words(self) -> list[int]: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    def result_of(self, x: Operand, is_quantized: bool, dtype: str | None) -> tuple[tuple[int, ...], str]: ...
    def linear(
        self,
        device: Device,
        x: Operand,
        x_scale: Operand | None,
        weights: Operand,
        bias: Operand | None,
        y: Operand,
        stream: int | None,
        allocate: Callable[[int], Operand],
    ) -> None: ...

@final
class StackForm:
    def __new__(cls, words: Sequence[int]) -> StackForm: ...
    @property
    def words(self) -> list[int]: ...
    @property
    def nbytes(self) -> int: ...

_Projection: TypeAlias = tuple[Operand, Form | StackForm | None]

def expert_layer(
    device: Device,
    operands: Sequence[Operand],
    routed: Sequence[_Projection],
    shared: Sequence[_Projection] | None,
    optional: Sequence[Operand | None],
    options: tuple[str | None, str, float | None, int | None],
    stream: int | None,
    allocate: Callable[[int], Operand],
) -> None: ...
def route(
    device: Device,
    operands: Sequence[Operand],
    bias: Operand | None,
    rule: tuple[str, bool, float, int, int],
    stream: int | None,
) -> None: ...
def sort_slots(
    device: Device,
    ids: Operand,
    map: Operand | None,
    outputs: Sequence[Operand],
    stream: int | None,
    allocate: Callable[[int], Operand],
) -> None: ...
def grouped_shape(a: Operand, b: Operand, offsets: Operand) -> list[int]: ...
def multiply_groups(device: Device, operands: Sequence[Operand], bias: Operand | None, stream: int | None) -> None: ...
def multiply_each(
    device: Device, products: Sequence[Sequence[Operand]], stream: int | None, allocate: Callable[[int], Operand]
) -> None: ...
def to_fnuz(codes: _Located, scales: _Located, halves: _Located, doubled: _Located) -> None: ...
def winner(device: Device, question: tuple[str, Sequence[tuple[str, str]], str]) -> str | None: ...
def tune(
    device: Device,
    question: tuple[str, Sequence[tuple[str, str]], str],
    entrants: Sequence[tuple[Kernel, Sequence[int]]],
    values: Sequence[object],
    stated: dict[str, Sequence[int]],
) -> list[tuple[int, float]]: ...
def usual_output(dtype: str) -> str: ...
def result_of(a: Operand, b: Operand, dtype: str | None) -> tuple[tuple[int, ...], str]: ...
def multiply(
    device: Device,
    a: Operand,
    b: Operand,
    out: Operand,
    terms: Sequence[tuple[str, Operand]],
    activation: str | None,
    alpha: float,
    beta: float,
    split_k: int | None,
    batch_invariant: bool,
    stream: int | None,
    allocate: Callable[[int], Operand],
) -> None: ...
def read_shapes(
    path: str | PathLike[str], device: Device
) -> list[tuple[str, list[int], list[str], list[list[int]], int | None]]: ...
def run_command(arguments: Sequence[str]) -> int: ...
