"""A layer's product under torch.compile.

No layer is left when a compiled graph runs, so there its product has to be our operator.
"""

from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.nn import functional

from wavetile.torch import _switch
from wavetile.torch._blas import TYPES


def can_use_operator(*operands: Tensor | None) -> bool:
    """Whether ours computes what PyTorch's would. An exported graph must run where wavetile is not."""
    tensors = [tensor for tensor in operands if tensor is not None]
    first = tensors[0]
    # While it traces, PyTorch 2.11 says that `is_exporting()` is always true.
    if torch.compiler._is_exporting_flag or first.device.type not in ("cpu", "cuda"):
        return False
    casts = torch.is_autocast_enabled(first.device.type)
    return all(
        type(tensor) in (Tensor, torch.nn.Parameter, FakeTensor)
        and (tensor.layout == torch.strided and not tensor.is_nested and tensor.device == first.device)
        and (tensor.dtype in TYPES and (casts or tensor.dtype == first.dtype))
        for tensor in tensors
    )


def warn_while_compiling() -> None:
    from torch._dynamo.comptime import comptime

    comptime(_warn)


def _warn(_: Any = None) -> None:
    _switch.warn_unless_enabled(
        "for export, or for a layer's type of tensor, a compiled graph holds PyTorch's operators"
    )


def move_product(output: Tensor) -> None:
    """Replaces the product that gave `output`, in the graph so far."""
    from torch._dynamo.comptime import comptime

    comptime(_move_product)


def _move_product(context: Any) -> None:
    output = context.get_local("output")
    node = output.as_proxy().node if output.is_proxy() else None
    while node is not None and node.op == "call_method" and node.target == "view":
        node = node.args[0]
    if node is None or node.target not in (functional.linear, torch.addmm) or node.kwargs or len(node.args) != 3:
        return _warn()
    is_linear = node.target is functional.linear
    operands = list(node.args if is_linear else (*node.args[1:], node.args[0]))
    values = [None if operand is None else operand.meta["example_value"] for operand in operands]
    if not can_use_operator(*values):
        return _warn()

    def change(place: int, method: str, *args: Any) -> None:
        with node.graph.inserting_before(node):
            operands[place] = node.graph.call_method(method, (operands[place], *args))
        operands[place].meta.update(node.meta, example_value=getattr(values[place], method)(*args))
        values[place] = operands[place].meta["example_value"]

    # Autocast has chosen the result's type.
    dtype = node.meta["example_value"].dtype
    for place, value in enumerate(values):
        if value is not None and value.dtype != dtype:
            change(place, "to", dtype)
    if is_linear:
        change(1, "t")
    node.target, node.args = torch.ops.wavetile.matmul.default, (*operands,)
    return None
