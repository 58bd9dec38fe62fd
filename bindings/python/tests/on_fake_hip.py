"""DLPack arrays on the second of two fake AMD GPUs. test_dlpack.py runs this in a process of its own."""

import ctypes
import os
import sys
from typing import Any

import numpy as np
import pytest
from quantized_support import assert_right, multiplied, reals
from support import Array, assert_same, exact, integers

import wavetile

HIP = ctypes.CDLL(sys.argv[1])
ROCM = 10


def call(function: str, *arguments: int) -> None:
    assert getattr(HIP, function)(*map(ctypes.c_uint64, arguments)) == 0


def tensor_in(capsule: object) -> Any:
    """The words of a DLTensor: the address, the device, and more."""
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    return (ctypes.c_uint64 * 2).from_address(address)


def download(address: int, like: Array, gpu: int = 1) -> Array:
    values = np.empty_like(like, order="C")
    call("hipSetDevice", gpu)
    call("hipMemcpyDtoHAsync", values.ctypes.data, address, values.nbytes, 0)
    call("hipDeviceSynchronize")
    call("hipSetDevice", 0)
    return values


class Memory:
    """A copy of an array on a GPU."""

    def __init__(self, values: Array, gpu: int = 1) -> None:
        address = ctypes.c_uint64()
        call("hipSetDevice", gpu)
        call("hipMalloc", ctypes.addressof(address), values.nbytes)
        call("hipMemcpyHtoDAsync", address.value, values.ctypes.data, values.nbytes, 0)
        call("hipDeviceSynchronize")
        call("hipSetDevice", 0)
        self.values, self.gpu, self.address = values, gpu, address.value


class View:
    """The part of a `Memory` that `part` is of its host array. NumPy makes the capsule, and this points it there."""

    def __init__(self, memory: Memory, part: Array) -> None:
        self.memory, self.part = memory, part

    def __dlpack_device__(self) -> tuple[int, int]:
        return ROCM, self.memory.gpu

    def __dlpack__(self, *, stream: int) -> object:
        capsule = self.part.__dlpack__()
        words = tensor_in(capsule)
        words[0] += self.memory.address - self.memory.values.ctypes.data
        words[1] = ROCM | self.memory.gpu << 32
        return capsule


x = integers((2, 5, 3, 96))
memory = Memory(x)
heads = x.swapaxes(1, 2)
queries, keys, free = heads[..., 1:71], heads[..., :70].swapaxes(2, 3), heads[..., 80:85]
expected = exact(queries, keys)

result = wavetile.matmul(View(memory, queries), View(memory, keys), split_k=2)
assert result.__dlpack_device__() == (ROCM, 1)
capsule = result.__dlpack__()
del result
assert_same(download(tensor_in(capsule)[0], expected.astype(np.float16)), expected, np.float16)

wavetile.matmul(View(memory, queries), View(memory, keys), out=View(memory, free))
free[...] = expected
assert_same(download(memory.address, x), x, np.float16)

square, ones = View(memory, x[0, :, 0, :5]), np.ones((5, 5), np.float16)
with pytest.raises(ValueError, match="C overlaps A"):
    wavetile.matmul(square, square, out=square)
with pytest.raises(ValueError, match="a is on hip:1, but b is on hip:0"):
    wavetile.matmul(square, View(Memory(ones, 0), ones))
with pytest.raises(ValueError, match="cannot be used on hip:0"):
    wavetile.matmul(square, square, device="hip:0")
with pytest.raises(ValueError, match="negative stride"):
    wavetile.matmul(square, View(memory, square.part[::-1]))
with pytest.raises(TypeError, match=r"b must be a DLPack array on a GPU like the first array, not numpy\.ndarray"):
    wavetile.matmul(square, ones)
assert wavetile.default_device().name == "hip:0"
assert_same(wavetile.matmul(ones, ones), 5 * ones, np.float16)

# Weights are read from the GPU with their strides, and prepared there. The axes of `queries` do not merge.
values = reals(70, 40)
memory_of_values = Memory(values)
for format in "int4", "fp8_block":
    w = wavetile.quantize(View(memory_of_values, values.T[::2]), format)
    assert list(w._prepared) == ["hip:1"]
    wide = wavetile.quantize(values.T[::2], format).dequantize()
    capsule = w.dequantize().__dlpack__()
    assert_same(download(tensor_in(capsule)[0], wide), wide, np.float32)
    capsule = wavetile.linear(View(memory, queries), w).__dlpack__()
    y = download(tensor_in(capsule)[0], np.empty((2, 3, 5, 20), np.float16))
    assert_right(y, multiplied(queries, format, w.activations), wide)
    assert_right(wavetile.linear(queries, w, device="hip:1"), multiplied(queries, format, w.activations), wide)
    assert list(w.to("hip:0")._prepared) == ["hip:0"]
with pytest.raises(ValueError, match="x is on hip:1, but bias is on hip:0"):
    wavetile.linear(View(memory, queries), w, View(Memory(ones, 0), ones[0]))

if folder := os.environ.get("WAVETILE_TEST_KERNELS"):
    numbers, head = np.arange(8, dtype=np.int32), wavetile.load_kernel(folder, "head")
    memory = Memory(numbers)
    head.launch(1, View(memory, numbers[6:]), 2, View(memory, numbers[:4:2]))
    assert download(memory.address, numbers).tolist() == [6, 1, 7, 3, 4, 5, 6, 7]
    with pytest.raises(ValueError, match="to overlaps source"):
        head.launch(1, View(memory, numbers), 2, View(memory, numbers))
    with pytest.raises(ValueError, match="contiguous"):
        head.launch(1, View(memory, numbers[:4:2]), 2, View(memory, numbers[4:]))
