"""Which of PyTorch's products are wavetile's: all on an enabled device, and a layer's own with their gradients."""

import re
import threading
import warnings
from typing import Any

import torch
from torch import Tensor

# How many calls of `enable` are in force, by the type of device.
holds = {"cpu": 0, "cuda": 0}
# How many of those ask for batch invariance.
invariant_holds = 0

# After a graph break, a layer's `forward` may be compiled alone, between its hooks.
_PRODUCT_NODES = {"MmBackward0", "AddmmBackward0", "BmmBackward0", "BaddbmmBackward0", "CompiledFunctionBackward"}
_MARK = "wavetile"
_told: set[str] = set()
_current_node = torch._C._current_autograd_node
_next_node_number = torch._C._autograd._get_sequence_nr


class _Layer(threading.local):
    """The layer that this thread is in."""

    # The number of the first autograd node that it may make, or None outside a layer.
    first_node: int | None = None
    reached_kernel = False


_layer = _Layer()


def claims(device_type: str) -> bool:
    """Whether the product that has just reached a kernel is wavetile's."""
    if _layer.first_node is not None:
        _layer.reached_kernel = True
        return True
    if holds[device_type]:
        return True
    node = _current_node()
    if node is None or _MARK not in node.metadata:
        return False
    if torch.is_grad_enabled() and not node.metadata[_MARK]:
        # This gradient will have a gradient. Autograd has made the product's node already.
        first = _next_node_number() - 1
        node.metadata[_MARK] = node.register_hook(lambda grads, _: _mark_products(grads, first))
    return True


def enter_layer() -> None:
    _layer.first_node, _layer.reached_kernel = _next_node_number(), False


def leave_layer(output: Any) -> None:
    """`output` is None if the layer raised an error."""
    first_node, _layer.first_node = _layer.first_node, None
    if first_node is None or output is None:
        return
    if not isinstance(output, Tensor) or _is_recording():
        warn_unless_enabled("a traced or exported graph holds PyTorch's own operators")
    elif _layer.reached_kernel:
        _mark_products([output], first_node)
    elif not (
        output.is_meta or torch._C._len_torch_dispatch_stack() or isinstance(output, torch._subclasses.FakeTensor)
    ):
        warn("a layer called none of mm, addmm, bmm and baddbmm, as when it is quantised or on another kind of device")


def _is_recording() -> bool:
    proxies = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY)
    return bool(proxies is not None or torch._C._get_tracing_state() or torch.compiler.is_exporting())


def _mark_products(results: Any, first_node: int) -> None:
    """Marks the autograd nodes of the products that gave these tensors, going no further back than `first_node`."""
    nodes = []
    for result in results:
        while result is not None:
            nodes.append(result.grad_fn)
            # Each transform of torch.func wraps the tensor, and may have a graph of its own.
            is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(result)
            result = torch._C._functorch.get_unwrapped(result) if is_wrapped else None
    while nodes:
        node = nodes.pop()
        if node is None or node._sequence_nr() < first_node:
            continue
        if node.name() in _PRODUCT_NODES:
            node.metadata[_MARK] = None
        elif earlier := node.next_functions:
            # A view of the product, or its sum with the bias.
            nodes.append(earlier[0][0])


def warn(reason: str) -> None:
    """Says why PyTorch computes a product, once for each reason whatever its sizes."""
    kind = re.sub(r"\b\d[\dx]*", "", reason)
    if kind not in _told:
        _told.add(kind)
        warnings.warn(f"wavetile leaves a product to PyTorch: {reason}", stacklevel=2)


def warn_unless_enabled(reason: str) -> None:
    if not any(holds.values()):
        warn(f"{reason}, and only wavetile.torch.enable moves those")


def warn_afresh() -> None:
    _told.clear()
