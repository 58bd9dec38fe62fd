"""Matrix products, and your own tile kernels, on AMD Instinct GPUs, the H100 and an emulator.

`matmul` takes NumPy arrays, PyTorch tensors and whatever else speaks DLPack, and so does `linear`, whose weights are
quantised. The layers for PyTorch are in `wavetile.torch`, which is imported only on request.
"""

from wavetile._devices import default_device
from wavetile._kernel import Kernel, load_kernel
from wavetile._linear import linear
from wavetile._matmul import matmul
from wavetile._native import VERSION, Device, GpuArray
from wavetile._product import Activation
from wavetile._quantized import Quantized, quantize, to_fnuz

__all__ = [
    "Activation",
    "Device",
    "GpuArray",
    "Kernel",
    "Quantized",
    "default_device",
    "linear",
    "load_kernel",
    "matmul",
    "quantize",
    "to_fnuz",
]
__version__ = VERSION
