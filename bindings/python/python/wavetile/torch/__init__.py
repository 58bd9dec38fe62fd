"""wavetile in PyTorch models. Importing this registers the operators in `torch.ops.wavetile`."""

from wavetile._matmul import matmul
from wavetile.torch import _moe  # noqa: F401
from wavetile.torch._checkpoint import load_quantized
from wavetile.torch._custom import Operator
from wavetile.torch._enable import enable
from wavetile.torch._layers import Conv1D, Linear, linear
from wavetile.torch._parallel import ExpertParallel
from wavetile.torch._quantized_layers import QuantizedLinear, quantize_linear
from wavetile.torch._swap import swap_linear

__all__ = [
    "Conv1D",
    "ExpertParallel",
    "Linear",
    "Operator",
    "QuantizedLinear",
    "enable",
    "linear",
    "load_quantized",
    "matmul",
    "quantize_linear",
    "swap_linear",
]
