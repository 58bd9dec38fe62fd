"""Quantised weights: where they come from, and their copies on devices."""

import enum
import functools
import json
import math
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np

from wavetile import _devices, _native
from wavetile._libraries import is_tensor, library_of
from wavetile._native import Device, Matrix, Operand

Format = Literal["fp8_block", "fp8_channel", "int8_channel", "mxfp4", "mxfp8", "int4"]
Activations = Literal["unchanged", "dynamic", "ue8m0"] | float


class Prepared:
    """Weights on one device, as its kernels read them. `array` has the same bytes, if a library holds them.

    `form` is a `Form`, or for an expert layer a `StackForm`.
    """

    def __init__(self, device: Device, form: Any, operand: Operand, array: Any) -> None:
        self.device, self.form, self.operand, self.array = device, form, operand, array


class Quantized:
    """Weights that stay compressed: [N, K] for `linear`, or [E, N, K] for `moe`.

    `from_checkpoint`, `quantize` and `stack` make one.
    It keeps its codes on the host, and a prepared copy on each device that has used it.
    """

    _matrix: Matrix
    # One byte of the library and on the device that it came from.
    _like: Any
    # By a GPU's name. Emulators of one name do not share their memory, so each is its own key.
    _prepared: dict[str | Device, Prepared]
    # The bytes and the form that PyTorch's operator takes, by the GPU's index or else -1.
    _tensors: dict[int, tuple[Any, tuple[int, ...]]]
    _nbytes: int | None
    # An expert layer reads another form, which depends on where the gates lie. Each is a twin with that `_gating`.
    _gating: str | None
    _roles: dict[str, "Quantized"]
    # Whether `stack` put gates above up projections.
    _is_joined = False
    # The stacks that it heads, of lists that `moe` was given.
    _stacks: dict[tuple[tuple[Matrix, ...], ...], "Quantized"]

    def __init__(self) -> None:
        raise TypeError("a Quantized comes from Quantized.from_checkpoint or wavetile.quantize")

    @staticmethod
    def from_checkpoint(
        tensors: Mapping[str, Any], config: Any, *, activations: Activations | None = None
    ) -> "Quantized":
        """Reads one layer of a checkpoint. If its codes are on a GPU, it is prepared there at once.

        Args:
            tensors: The layer's arrays by their last names, such as "qweight". Those that are not needed are ignored.
                They may have a first axis of experts, as gpt-oss's do.
            config: The `quantization_config`, or a config that holds one: a dict, or an object with `to_dict`.
            activations: As for `quantize`, in place of what the checkpoint says.

        Raises:
            ValueError: A tensor is missing or has the wrong shape, type or values, or the config is malformed.
            NotImplementedError: The scheme is none that wavetile has.
        """
        if not isinstance(tensors, Mapping):
            raise TypeError(f"tensors must be a dict of arrays by their last names, not {type(tensors).__name__}")
        if not isinstance(config, Mapping) and not hasattr(config, "to_dict"):
            raise TypeError(f"config must be a dict or have to_dict, not {type(config).__name__}")
        arrays = {name: _located(name, array) for name, array in tensors.items() if array is not None}
        matrix = Matrix.from_checkpoint(list(arrays.items()), json.dumps(config, default=_plain), activations)
        # Small tensors, such as the shape, are often left on the host.
        largest = max(arrays, key=lambda name: (arrays[name][1] is not None, math.prod(arrays[name][0].shape)))
        return _beside(matrix, tensors[largest], arrays[largest][1])

    @staticmethod
    def stack(experts: Iterable["Quantized | tuple[Quantized, Quantized]"]) -> "Quantized":
        """The [E, N, K] weights of experts that have one format and shape. It shares their codes.

        An expert may be a tuple of its gate and its up projection, which are copied into the halves of one matrix.
        """
        parts = parts_of(experts)
        matrices = [functools.reduce(Matrix.joined, (it._matrix for it in each)) for each in parts]
        if uneven := [each for each in parts if len(each) > 2 or each[0].shape != each[-1].shape]:
            shapes = " and ".join(str(list(it.shape)) for it in uneven[0])
            raise ValueError(f"an expert has one gate and one up projection, of the same shape, not {shapes}")
        stack = _beside(Matrix.stack(matrices), parts[0][0]._like, None)
        stack._is_joined = any(len(each) > 1 for each in parts)
        return stack

    @property
    def format(self) -> Format:
        return self._matrix.format

    @property
    def shape(self) -> tuple[int, ...]:
        """N and K, after the number of any experts."""
        return tuple(self._matrix.shape)

    @property
    def activations(self) -> Activations:
        """What `linear` does to 16-bit activations, as in `quantize`."""
        return self._matrix.activations

    @property
    def nbytes(self) -> int:
        """The memory that it takes on the device that it was last prepared for, or else on `default_device()`."""
        if self._nbytes is None:
            gating = "none" if len(self.shape) == 3 else None
            self._nbytes = self._matrix.laid_out_for(_devices.default_device(), gating).form.nbytes
        return self._nbytes

    def dequantize(self) -> Any:
        """The values in float32, in the library and on the device that it came from."""
        library = library_of(self._like)
        values = library.empty(self._like, self.shape, "float32")
        self._matrix.dequantize(_located("the result", values))
        return library.result(values, self._like)

    def to(self, device: Any) -> "Quantized":
        """Prepares it on a device now, and frees its copies on the others. It works in place, and returns itself.

        `device` is a name such as "hip:0" or a `Device`, or for weights from tensors also one of PyTorch's, which
        `dequantize` then uses. "cpu" only frees. Experts are prepared only in the ways that `moe` has used them so far.
        """
        like, target = library_of(self._like).destination(self._like, device)
        for role in self._roles.values():
            role.to(device)
        is_prepared_now = self._gating is not None or len(self.shape) == 2
        kept = self._on(target, like) if is_prepared_now and target is not None else None
        self._prepared = {key: it for key, it in self._prepared.items() if it is kept}
        self._tensors = {key: it for key, it in self._tensors.items() if kept is not None and it[0] is kept.array}
        self._like = like
        return self

    def _role(self, gating: str) -> "Quantized":
        """The same weights as a projection of an expert layer."""
        if gating not in self._roles:
            if self._is_joined and gating == "pairs":
                raise ValueError("gates and up projections that were given apart need gating='halves', not 'pairs'")
            role = object.__new__(Quantized)
            vars(role).update(vars(self), _gating=gating, _roles={}, _stacks={}, _prepared={}, _tensors={})
            self._roles.setdefault(gating, role)
        return self._roles[gating]

    def _on(self, device: Device, like: Any) -> Prepared:
        """Its copy on a device. A new one comes from the library of `like`, if that is an array there."""
        key = device if device.emulated else device.name
        if (prepared := self._prepared.get(key)) is None:
            # Of two threads that race, both use the first one's copy.
            prepared = self._prepared.setdefault(key, self._prepare(device, like))
            # What was compiled for one layer then serves the next without being compiled again.
            if is_tensor(prepared.array):
                self._tensors[prepared.array.get_device()] = prepared.array, tuple(prepared.form.words)
        return prepared

    def _prepare(self, device: Device, like: Any) -> Prepared:
        library = library_of(like)
        with library.preparing(like):
            layout = self._matrix.laid_out_for(device, self._gating)
            self._nbytes = layout.form.nbytes
            if library.describe_codes(like).gpu != device.name:
                return Prepared(device, layout.form, layout.upload(device), None)
            array = library.empty(like, (self._nbytes,), "uint8")
            operand = library.describe(array)
            layout.write((operand, device))
            return Prepared(device, layout.form, operand, array)

    def __deepcopy__(self, memo: Any) -> "Quantized":
        """Nothing writes to the codes, so a copy shares them until one of the two moves."""
        twin = object.__new__(Quantized)
        vars(twin).update(vars(self), _prepared=dict(self._prepared), _tensors=dict(self._tensors))
        twin._roles, twin._stacks = {gating: it.__deepcopy__(memo) for gating, it in self._roles.items()}, {}
        return twin

    def __reduce__(self) -> Any:
        raise TypeError("a Quantized cannot be pickled: keep the tensors that it was made from")

    def __repr__(self) -> str:
        return f"<wavetile.Quantized {self.format} {self.shape}, activations={self.activations!r}>"


def quantize(weight: Any, format: Format, *, activations: Activations | None = None) -> Quantized:
    """Rounds an array of floats to the nearest codes, on the host. A matrix from a GPU is prepared there at once.

    Args:
        weight: [N, K], or [E, N, K] for experts, of float16, bfloat16, float32 or float64, all finite.
        format: How to compress it.
        activations: What `linear` does to 16-bit activations. "unchanged" is usual for int4 and MX. "dynamic" is usual
            for the others, and gives them the weights' format. "ue8m0" is that with scales that are powers of two, for
            fp8_block. A number is one static scale, for fp8 and int8.
    """
    array = _located("weight", weight)
    return _beside(Matrix.quantize(array, format, activations), weight, array[1])


def to_fnuz(codes: Any, scales: Any) -> tuple[Any, Any]:
    """The same values as `float8_e4m3fnuz` codes, which gfx942 multiplies, and float32 scales that are twice as large.

    It is for `matmul` and kernels of your own: `linear` needs no such step. It works on the host, and waits.

    Args:
        codes: `float8_e4m3fn`, or its bytes as uint8, which then come back as uint8.
        scales: Floats or E8M0, of any shape.
    """
    given = _located("codes", codes), _located("scales", scales)
    code_type = "uint8" if given[0][0].dtype == "uint8" else "float8_e4m3fnuz"
    halves = library_of(codes).empty(codes, tuple(given[0][0].shape), code_type)
    doubled = library_of(scales).empty(scales, tuple(given[1][0].shape), "float32")
    _native.to_fnuz(*given, _located("codes", halves), _located("scales", doubled))
    return library_of(codes).result(halves, codes), library_of(scales).result(doubled, scales)


def _located(name: str, array: Any) -> tuple[Operand, Device | None]:
    library = library_of(array)
    try:
        operand = library.describe_codes(library.usable(array))
    except TypeError as error:
        raise TypeError(f"{name}: {error}") from None
    return operand, None if operand.gpu is None else _devices.opened(operand.gpu)


def parts_of(experts: Iterable[Any]) -> list[tuple[Quantized, ...]]:
    """Each expert's weights: one matrix, or its gate and its up projection."""
    parts = [it if isinstance(it, tuple) else (it,) for it in experts]
    if not all(each and all(isinstance(it, Quantized) for it in each) for each in parts):
        raise TypeError("each expert of a list must be a wavetile.Quantized: stack plain arrays into one")
    return parts


def _beside(matrix: Matrix, source: Any, gpu: Device | None) -> Quantized:
    library, weights = library_of(source), object.__new__(Quantized)
    weights._matrix, weights._prepared, weights._tensors, weights._nbytes = matrix, {}, {}, None
    weights._gating, weights._roles, weights._stacks = None, {}, {}
    weights._like = library.result(library.empty(source, (1,), "uint8"), source)
    if gpu is not None and len(matrix.shape) == 2:
        weights._on(gpu, weights._like)
    return weights


def _plain(value: Any) -> Any:
    """A part of a config that JSON lacks."""
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return value.value if isinstance(value, enum.Enum) else str(value)
