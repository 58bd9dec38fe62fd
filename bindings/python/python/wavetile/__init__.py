"""Matrix products, and your own tile kernels, on AMD Instinct and Radeon GPUs, the H100 and an emulator.

`matmul` takes NumPy arrays, PyTorch tensors and whatever else speaks DLPack, and so do `linear`, whose weights are
quantised, and `grouped_matmul`, `route` and `moe`, for mixtures of experts. The layers for PyTorch are in
`wavetile.torch`, which is imported only on request.
"""

from wavetile import _transformers
from wavetile._devices import default_device
from wavetile._grouped import grouped_matmul
from wavetile._kernel import Kernel, load_kernel
from wavetile._linear import linear
from wavetile._matmul import matmul
from wavetile._moe import moe
from wavetile._native import VERSION, Device, GpuArray
from wavetile._product import Activation
from wavetile._quantized import Quantized, quantize, to_fnuz
from wavetile._route import route

__all__ = [
    "Activation",
    "Device",
    "GpuArray",
    "Kernel",
    "Quantized",
    "default_device",
    "grouped_matmul",
    "linear",
    "load_kernel",
    "matmul",
    "moe",
    "quantize",
    "route",
    "to_fnuz",
]
__version__ = VERSION

_transformers.announce()
