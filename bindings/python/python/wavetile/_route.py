"""`wavetile.route`."""

from typing import Any, Literal

from wavetile import _devices, _native
from wavetile._libraries import Library, converted, is_tensor, library_of
from wavetile._native import Device
from wavetile._options import text, whole

# The score, whether to renormalise, the scale, the groups, and those that are kept.
Rule = tuple[str, bool, float, int, int]


def route(
    logits: Any,
    k: int,
    renormalize: bool = True,
    *,
    score: Literal["softmax", "sigmoid"] = "softmax",
    bias: Any = None,
    groups: int = 1,
    kept_groups: int | None = None,
    scale: float = 1.0,
    device: str | Device | None = None,
) -> tuple[Any, Any]:
    """Each token's `k` best experts: their weights in float32 and their ids in int32, both [..., k].

    The best comes first, and of equals the lower id. A NaN is the largest. On tensors the weights have a gradient.

    Args:
        logits: [..., E] of float16, bfloat16 or float32.
        k: From 1 to the experts of the groups that are kept.
        renormalize: Divides a token's weights by their sum. After a softmax that is gpt-oss's softmax of the chosen.
        score: What makes a weight of a logit.
        bias: [E] of floats, which is added to the scores only to choose by them, as in DeepSeek-V3.
        groups: The experts are in this many equal groups of neighbours, at most 32.
        kept_groups: A token chooses from its best groups alone. A group is worth the sum of its best two if there is a
            bias, and else its best.
        scale: Multiplies the weights last.
        device: For arrays on the host, in place of `default_device()`.
    """
    k, groups = whole("k", k), whole("groups", groups)
    kept = groups if kept_groups is None else whole("kept_groups", kept_groups)
    if min(k, groups, kept) < 1:
        raise ValueError(f"k, groups and kept_groups must be positive, not {k}, {groups} and {kept}")
    rule = text("score", score), bool(renormalize), float(scale), groups, kept
    bias = converted(bias, ("float16", "bfloat16", "float64"), "float32")
    if is_tensor(logits):
        import wavetile.torch._route as tensors

        return tensors.dispatch(logits, k, bias, rule, device)
    return choose(library_of(logits), logits, k, bias, rule, device)


def choose(library: Library, logits: Any, k: int, bias: Any, rule: Rule, device: Any) -> tuple[Any, Any]:
    """`route`, outside any autograd or tracing."""
    given = library.packed("logits", logits)
    if not given.shape or k > given.shape[-1]:
        raise ValueError(f"logits must be [..., E] with at least k = {k} experts, not {given.shape}")
    weights, ids = (library.empty(logits, (*given.shape[:-1], k), dtype) for dtype in ("float32", "int32"))
    operands = given, library.describe(weights), library.describe(ids)
    term = None if bias is None else library.packed("bias", bias)
    _native.route(_devices.choose(device, given.gpu), operands, term, rule, library.stream(logits))
    return library.result(weights, logits), library.result(ids, logits)
