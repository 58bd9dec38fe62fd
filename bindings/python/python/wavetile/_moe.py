"""`wavetile.moe`."""

from collections.abc import Sequence
from typing import Any, Literal

from wavetile import _devices, _native
from wavetile._libraries import Library, converted, is_tensor, library_of
from wavetile._native import Device
from wavetile._options import text, whole
from wavetile._product import Activation
from wavetile._quantized import Prepared, Quantized, parts_of

Gating = Literal["halves", "pairs", "none"]
# The activation, the gating, the limit on the gate, and that on the workspace.
Options = tuple[str | None, str, float | None, int | None]

PROJECTIONS = "gate_up", "down", "the shared gate_up", "the shared down"
OPTIONAL = "gate_up_bias", "down_bias", "expert_map"


def moe(
    x: Any,
    gate_up: Any,
    down: Any,
    weights: Any,
    ids: Any,
    activation: Activation | Literal["gpt_oss"] | None = "silu",
    *,
    gate_up_bias: Any = None,
    down_bias: Any = None,
    shared: tuple[Any, Any] | None = None,
    gating: Gating = "halves",
    limit: float | None = None,
    expert_map: Any = None,
    workspace_limit: int | None = None,
    device: str | Device | None = None,
) -> Any:
    """For each token, the sum over its slots of `weight * down(activation(gate(x)) * up(x))`, in the slots' order.

    Nothing waits for the host, and results repeat bit for bit. The arrays are of one library, as is the result, and go
    where they do for `matmul`. On tensors it has gradients, unless weights are quantised.

    Args:
        x: [..., H] of float16 or bfloat16.
        gate_up: [E, 2I, H] of x's type with any strides, a `Quantized` of that shape, or a list of E of [2I, H].
        down: [E, H, I], likewise.
        weights: [..., k] of float32, float16 or bfloat16.
        ids: [..., k] of int32 or int64. One that is negative or no expert of this rank is skipped, and one that a token
            repeats counts each time.
        activation: Of the gate. "gpt_oss" makes `gate * sigmoid(1.702 * gate) * (up + 1)`, with a limit of 7.
        gate_up_bias: [E, 2I] of x's type.
        down_bias: [E, H] of x's type.
        shared: The [2J, H] and [H, J] weights of one more expert, which each token takes last with a weight of 1.
        gating: Where the gates lie among the 2I rows: the first half, or the even ones as in gpt-oss. With "none" there
            are I rows and no up projection.
        limit: First makes each gate at most this, and brings each up projection within it of 0.
        expert_map: int32 or int64, with this rank's number for each of all ranks' ids, or -1.
        workspace_limit: The most bytes of scratch memory in the forward pass. The tokens are then taken in pieces.
        device: For arrays on the host, in place of `default_device()`.

    Raises:
        TypeError: The types do not go together, or the arrays are of different libraries.
        ValueError: The shapes or devices do not go together.
    """
    if shared is not None and (
        not isinstance(shared, tuple | list) or len(shared) != 2 or shared[0] is None or shared[1] is None
    ):
        raise TypeError("shared must be a pair, of the shared expert's gate_up and its down")
    if workspace_limit is not None and whole("workspace_limit", workspace_limit) < 0:
        raise ValueError(f"workspace_limit is a count of bytes, not {workspace_limit}")
    projections = [stacked(it) for it in (gate_up, down, *(shared or ()))]
    optional = gate_up_bias, down_bias, converted(expert_map, ("int64",), "int32")
    name = None if activation is None else text("activation", activation)
    options = name, text("gating", gating), None if limit is None else float(limit), workspace_limit
    if is_tensor(x):
        import wavetile.torch._moe as tensors

        return tensors.dispatch(x, projections, weights, ids, optional, options, device)
    return layer(library_of(x), x, projections, weights, ids, optional, options, device)


def stacked(experts: Any) -> Any:
    """A list's first expert keeps its stack, so that the same list is prepared once. Anything else stays as it is."""
    if not isinstance(experts, list | tuple):
        return experts
    parts = parts_of(experts)
    key = tuple(tuple(it._matrix for it in each) for each in parts)
    # `stack` refuses an empty list.
    stacks = parts[0][0]._stacks if parts else {}
    if key not in stacks:
        stacks[key] = Quantized.stack(experts)
    return stacks[key]


def gating_of(projection: int, gating: str) -> str:
    """Only the first of each two projections has gates."""
    return "none" if projection % 2 else gating


def layer(
    library: Library,
    x: Any,
    projections: Sequence[Any],
    weights: Any,
    ids: Any,
    optional: Sequence[Any],
    options: Options,
    device: Any,
) -> Any:
    """`moe`, outside any autograd or tracing. The sequences are those of `PROJECTIONS` and `OPTIONAL`."""
    packed, tokens = library.packed, library.packed("x", x)
    chosen, described = _devices.choose_for(device, "x", tokens.gpu), []
    for number, it in enumerate(projections):
        if isinstance(it, Quantized):
            it = it._role(gating_of(number, options[1]))._on(chosen, x)
        is_prepared = isinstance(it, Prepared)
        array = it.operand if is_prepared else library.describe(library.accept(PROJECTIONS[number], it))
        described.append((array, it.form if is_prepared else None))
    y = library.empty(x, tuple(tokens.shape), tokens.dtype)
    _native.expert_layer(
        chosen,
        (tokens, packed("weights", weights), packed("ids", ids), library.describe(y)),
        described[:2],
        described[2:] or None,
        [None if it is None else packed(name, it) for name, it in zip(OPTIONAL, optional, strict=True)],
        options,
        library.stream(x),
        library.allocator(x),
    )
    return library.result(y, x)
