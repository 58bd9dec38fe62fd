"""wavetile in PyTorch models. Importing this registers the operators `wavetile::matmul` and `wavetile::matmul_into`."""

from wavetile._matmul import matmul
from wavetile.torch import _operator  # noqa: F401
from wavetile.torch._layers import Conv1D, Linear, linear, swap_linear

__all__ = ["Conv1D", "Linear", "linear", "matmul", "swap_linear"]
