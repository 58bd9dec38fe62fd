"""The operators `wavetile::matmul` and `wavetile::matmul_into`."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.utils import flop_counter
from torch.utils._python_dispatch import _get_current_dispatch_mode_stack

from wavetile._native import usual_output
from wavetile._product import product
from wavetile.torch import _gradient, _vmap
from wavetile.torch._tensors import TORCH

LIBRARY = torch.library.Library("wavetile", "FRAGMENT")

_OPTIONS = "Tensor? bias=None, Tensor? scale_a=None, Tensor? scale_b=None, str? activation=None, float alpha=1."
_PLAN = "SymInt? split_k=None, bool batch_invariant=False"
# The dispatcher leaves out the last arguments if they have these values.
_MATMUL_DEFAULTS = (None, None, None, None, 1.0, None, None, False)
_MATMUL_INTO_DEFAULTS = (None, None, None, None, 1.0, 0.0, None, False, None, None, None)
# Dynamo cannot call the library.
_USUAL_OUTPUT = {
    getattr(torch, name): TORCH.dtype(usual_output(name))
    for name in ("int8", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz")
}


def compute(a: Tensor, b: Tensor, *options: Any) -> Tensor:
    bias, scale_a, scale_b, activation, alpha, out_dtype, split_k, invariant = (
        options + _MATMUL_DEFAULTS[len(options) :]
    )
    terms = {"bias": bias, "scale_a": scale_a, "scale_b": scale_b}
    return product(TORCH, a, b, None, activation, alpha, 0.0, out_dtype, split_k, None, invariant, **terms)


def _compute_into(out: Tensor, a: Tensor, b: Tensor, *options: Any) -> None:
    options += _MATMUL_INTO_DEFAULTS[len(options) :]
    bias, scale_a, scale_b, activation, alpha, beta, split_k, invariant, c_in, scale_c, amax = options
    terms = {"bias": bias, "scale_a": scale_a, "scale_b": scale_b, "c_in": c_in, "scale_c": scale_c, "amax": amax}
    product(TORCH, a, b, out, activation, alpha, beta, None, split_k, None, invariant, **terms)


def _fake(a: Tensor, b: Tensor, *options: Any) -> Tensor:
    """Sizes may be symbols here, which the library cannot take. It makes every other check when the product runs."""
    require_one_device(a, b, *options)
    torch._check_value(
        a.dim() > 0 and b.dim() > 0 and a.shape[-1] == b.shape[-min(b.dim(), 2)],
        lambda: f"cannot multiply shapes {tuple(a.shape)} and {tuple(b.shape)}",
    )
    *_, out_dtype, _, _ = options + _MATMUL_DEFAULTS[len(options) :]
    return result_for(a, b, out_dtype)


def usual_dtype(inputs: torch.dtype) -> torch.dtype:
    return _USUAL_OUTPUT.get(inputs, inputs)


def result_for(a: Tensor, b: Tensor, out_dtype: torch.dtype | None) -> Tensor:
    shape = (*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *b.shape[1:][-1:])
    return a.new_empty(shape, dtype=out_dtype or usual_dtype(a.dtype))


def _fake_into(out: Tensor, a: Tensor, b: Tensor, *options: Any) -> None:
    require_one_device(out, _fake(a, b, *options[:3]), *options[3:])


def require_one_device(*arguments: Any) -> None:
    """One meta tensor is enough to bring a call here, where nothing is computed."""
    devices = sorted({str(argument.device) for argument in arguments if isinstance(argument, Tensor)})
    if len(devices) > 1:
        raise ValueError(f"the tensors of a product must be on one device, not on {' and '.join(devices)}")


def _differentiate(a: Tensor, b: Tensor, *options: Any) -> Tensor:
    backward, forward = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

    def below_autograd(*inputs: Any) -> Tensor:
        # Autograd has turned both modes off, and outer levels of torch.func need them.
        with torch.set_grad_enabled(backward), forward_ad._set_fwd_grad_enabled(forward):
            return _redispatch(torch.ops.wavetile.matmul.default, *inputs)

    with enable_single_level_autograd_function():
        return _gradient.record(below_autograd, a, b, *options, *_MATMUL_DEFAULTS[len(options) :])


def _refuse_derivatives(*inputs: Any) -> None:
    for tensor in filter(torch.is_tensor, inputs):
        if (tensor.requires_grad and torch.is_grad_enabled()) or torch._unpack_dual(tensor, 0).tangent is not None:
            raise ValueError("a product with out, scale_c or amax has no gradient, but one of its tensors requires one")
    _redispatch(torch.ops.wavetile.matmul_into.default, *inputs)


def _redispatch(operator: Any, *inputs: Any) -> Any:
    inform_counters()
    with torch._C._AutoDispatchBelowAutograd():
        return operator(*inputs)


def count_flops(operator: Any, *, a_at: int = 0) -> None:
    @flop_counter.register_flop_formula(operator)
    def flops(*shapes: Sequence[int], out_shape: Sequence[int] | None, **_: Any) -> int:
        return 2 * math.prod(shapes[0] if out_shape is None else out_shape) * shapes[a_at][-1]


def inform_counters() -> None:
    """A FLOP counter copies the formulas when it is made, which may be before this module is first needed."""
    for mode in _get_current_dispatch_mode_stack():
        if isinstance(counter := getattr(mode, "counter", None), flop_counter.FlopCounterMode):
            for operator in torch.ops.wavetile.matmul, torch.ops.wavetile.matmul_into:
                counter.flop_registry.setdefault(operator, flop_counter.flop_registry[operator])


def define(name: str, signature: str, real: Any, fake: Any, autograd: Any = None) -> None:
    LIBRARY.define(name + signature, tags=[torch.Tag.pt2_compliant_tag])
    for key, kernel in ("CPU", real), ("CUDA", real), ("Autograd", autograd):
        if kernel is not None:
            LIBRARY.impl(name, torch._disable_dynamo(kernel), key)
    torch.library.register_fake(f"wavetile::{name}", fake, lib=LIBRARY)


define(
    "matmul",
    f"(Tensor a, Tensor b, {_OPTIONS}, ScalarType? out_dtype=None, {_PLAN}) -> Tensor",
    compute,
    _fake,
    _differentiate,
)
define(
    "matmul_into",
    f"(Tensor(a0!) out, Tensor a, Tensor b, {_OPTIONS}, float beta=0., {_PLAN}, "
    "Tensor? c_in=None, Tensor? scale_c=None, Tensor(a1!)? amax=None) -> ()",
    _compute_into,
    _fake_into,
    _refuse_derivatives,
)
torch.library.register_vmap("wavetile::matmul", _vmap.product, lib=LIBRARY)
count_flops(torch.ops.wavetile.matmul)
count_flops(torch.ops.wavetile.matmul_into, a_at=1)
