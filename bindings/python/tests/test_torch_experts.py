"""Grouped products, routing and expert layers on tensors: their gradients, compilers and transformers."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any
from unittest import mock

import pytest
from support import run_python

pytest.importorskip("torch", reason="needs PyTorch")

import torch
from torch import Tensor
from torch.nn import functional
from torch_support import DEVICE, assert_same, needs_gpu, tensor

import wavetile
import wavetile.torch

IDS = [[2, 0], [0, -1], [2, 2], [4, 3], [0, 2], [3, 0]]
ACTIVATIONS = {
    "silu": functional.silu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda it: functional.gelu(it, approximate="tanh"),
    "relu": functional.relu,
    "gpt_oss": lambda it: it * (1.702 * it).sigmoid(),
}


def normal(*shape: int, scale: float = 1.0) -> Tensor:
    values = scale * torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))
    return values.to(DEVICE, torch.float16).requires_grad_()


def with_gradients(function: Any, inputs: list[Tensor]) -> list[Tensor]:
    y = function(*inputs)
    return [y, *torch.autograd.grad(y, inputs, tensor(*y.shape, dtype=y.dtype))]


def in_float64(function: Any, inputs: list[Tensor]) -> list[Tensor]:
    return with_gradients(function, [it.detach().double().requires_grad_() for it in inputs])


def assert_near(actual: list[Tensor], expected: list[Tensor], roundings: int) -> None:
    """Each of those roundings to float16 may cost 2^-11."""
    for found, wanted in zip(actual, expected, strict=True):
        assert found.shape == wanted.shape
        assert (found.double() - wanted).norm() <= roundings * 2**-11 * wanted.norm()


def test_both_kinds_of_grouped_product_have_exact_gradients() -> None:
    ends, spans = torch.tensor([3, 0, 17], device=DEVICE).cumsum(0), [slice(3), slice(0), slice(3, 20)]

    def of_rows(a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
        return functional.pad(torch.cat([a[it] @ b[at] + bias[at] for at, it in enumerate(spans)]), (0, 0, 0, 2))

    cases: list[Any] = [
        ([(22, 16), (3, 16, 9), (3, 9)], lambda a, b, bias: wavetile.grouped_matmul(a, b, ends, bias), of_rows),
        (
            [(5, 22), (22, 8)],
            lambda a, b: wavetile.grouped_matmul(a, b, ends),
            lambda a, b: torch.stack([a[:, it] @ b[it] for it in spans]),
        ),
        ([(5, 8), (8, 3)], lambda a, b: wavetile.grouped_matmul([a, b.T], [b, b])[0], torch.matmul),
    ]
    for shapes, ours, theirs in cases:
        inputs = [tensor(*shape).requires_grad_() for shape in shapes]
        for found, expected in zip(with_gradients(ours, inputs), in_float64(theirs, inputs), strict=True):
            assert_same(found, expected)


@pytest.mark.parametrize("score", ["softmax", "sigmoid"])
@pytest.mark.parametrize("renormalize", [False, True])
def test_the_router_s_gradient(score: Any, renormalize: bool) -> None:
    def theirs(logits: Tensor) -> Tensor:
        weights = (logits.softmax(-1) if score == "softmax" else logits.sigmoid()).topk(3).values
        return 2.5 * weights / (weights.sum(-1, keepdim=True) if renormalize else 1)

    ours = with_gradients(lambda it: wavetile.route(it, 3, renormalize, score=score, scale=2.5)[0], [normal(2, 3, 9)])
    assert_near(ours, in_float64(theirs, [normal(2, 3, 9)]), 1)


@pytest.mark.parametrize(
    ("activation", "gating", "limit"),
    [
        ("silu", "halves", None),
        ("gelu", "none", None),
        ("gelu_tanh", "pairs", None),
        ("relu", "halves", 1.0),
        ("gpt_oss", "pairs", 1.5),
    ],
)
def test_the_layer_s_gradients(activation: Any, gating: Any, limit: float | None) -> None:
    ids, rows = torch.tensor(IDS, device=DEVICE).view(2, 3, 2), 1 if gating == "none" else 2

    def between(sums: Tensor) -> Tensor:
        if gating == "none":
            return ACTIVATIONS[activation](sums)
        gate, up = sums.chunk(2) if gating == "halves" else (sums[::2], sums[1::2])
        gate, up = (gate, up) if limit is None else (gate.clamp(max=limit), up.clamp(-limit, limit))
        return ACTIVATIONS[activation](gate) * (up + (activation == "gpt_oss"))

    def theirs(x: Tensor, weights: Tensor, gate_up: Tensor, down: Tensor, *rest: Tensor) -> Tensor:
        def token(x: Tensor, weights: Tensor, ids: list[int]) -> Tensor:
            slots = [(weight, at) for weight, at in zip(weights, ids, strict=True) if 0 <= at < 4]
            routed = (it * (down[at] @ between(gate_up[at] @ x + rest[0][at]) + rest[1][at]) for it, at in slots)
            return sum(routed, rest[3] @ between(rest[2] @ x))

        return torch.stack(
            [token(*it) for it in zip(x.flatten(0, 1), weights.flatten(0, 1), IDS, strict=True)]
        ).view_as(x)

    def ours(x: Tensor, weights: Tensor, gate_up: Tensor, down: Tensor, *rest: Tensor) -> Tensor:
        more: Any = {
            "gate_up_bias": rest[0],
            "down_bias": rest[1],
            "shared": rest[2:],
            "gating": gating,
            "limit": limit,
        }
        return wavetile.moe(x, gate_up, down, weights, ids, activation, **more)

    shapes = (4, rows * 16, 24), (4, 24, 16), (4, rows * 16), (4, 24), (rows * 8, 24), (24, 8)
    inputs = [normal(2, 3, 24), normal(2, 3, 2), *(normal(*shape, scale=0.25) for shape in shapes)]
    found = with_gradients(ours, inputs)
    assert_near(found, in_float64(theirs, inputs), 4)
    # The second expert has no token.
    assert not any(it[1].any() for it in found[3:7])
    with torch.no_grad():
        assert_same(ours(*inputs), found[0])


def test_a_whole_block_compiles_with_its_gradients_for_any_tokens() -> None:
    def block(x: Tensor, router: Tensor, gate_up: Tensor, down: Tensor) -> Tensor:
        chosen = wavetile.route(x @ router, 2, bias=router[0].detach())
        return wavetile.moe(x, gate_up, down, *chosen, expert_map=torch.arange(4, device=DEVICE))

    compiled = torch.compile(block, fullgraph=True, dynamic=True, backend="aot_eager")
    for tokens in 5, 7:
        inputs = [normal(tokens, 24), normal(24, 4), normal(4, 16, 24, scale=0.25), normal(4, 24, 8)]
        for found, expected in zip(with_gradients(compiled, inputs), with_gradients(block, inputs), strict=True):
            assert_same(found, expected)


def test_quantised_experts_compile_and_refuse_a_gradient() -> None:
    gate_up, down = wavetile.quantize(normal(4, 64, 32), "int4"), wavetile.quantize(normal(4, 32, 32), "fp8_block")
    x, weights, ids = normal(6, 32, scale=0.1), normal(6, 2).detach(), torch.tensor(IDS, device=DEVICE)

    def block(x: Tensor) -> Tensor:
        return wavetile.moe(x, gate_up, down, weights, ids)

    y = torch.compile(block, fullgraph=True, backend="aot_eager")(x)
    assert_same(y, block(x.detach()))
    with pytest.raises(NotImplementedError, match="has no gradient"):
        y.sum().backward()


@needs_gpu
def test_a_captured_graph_is_right_for_any_routing() -> None:
    x, gate_up, down, weights = (normal(*it).detach() for it in ((6, 24), (4, 16, 24), (4, 24, 8), (6, 2)))
    ids, graph = torch.zeros(6, 2, dtype=torch.int64, device=DEVICE), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = wavetile.moe(x, gate_up, down, weights, ids)
    ids.copy_(torch.tensor(IDS))
    graph.replay()
    assert_same(y, wavetile.moe(x, gate_up, down, weights, ids))


SIZES = {"vocab_size": 64, "hidden_size": 32, "intermediate_size": 24, "num_hidden_layers": 1, "num_experts_per_tok": 2}
SIZES |= {"num_attention_heads": 2, "num_key_value_heads": 2}
MODELS: dict[str, dict[str, Any]] = {
    "mixtral": {"num_local_experts": 4},
    "mixtral with another activation": {"num_local_experts": 4, "hidden_act": "relu2"},
    "qwen3_moe": {"num_experts": 6, "moe_intermediate_size": 40},
    "deepseek_v3": {"n_routed_experts": 8, "n_group": 4, "topk_group": 2, "moe_intermediate_size": 16}
    | {"first_k_dense_replace": 0, "q_lora_rank": 16, "kv_lora_rank": 16},
    "gpt_oss": {"num_local_experts": 4, "head_dim": 16, "swiglu_limit": 1.0},
}


def random_model(name: str, folder: Path) -> tuple[Any, Any]:
    """On our experts in float16, and on transformers' own in float64."""
    transformers = pytest.importorskip("transformers", reason="needs transformers")
    torch.manual_seed(0)
    kind = transformers.AutoModelForCausalLM
    model = kind.from_config(transformers.AutoConfig.for_model(name.split()[0], **SIZES, **MODELS[name]))
    for key, parameter in model.named_parameters():
        torch.nn.init.normal_(parameter, mean=float("norm" in key), std=0.2)
    model.half().save_pretrained(folder)
    ours = kind.from_pretrained(folder, dtype=torch.float16, experts_implementation="wavetile")
    return ours.to(DEVICE), kind.from_pretrained(folder, dtype=torch.float64, experts_implementation="eager").to(DEVICE)


@pytest.mark.parametrize("name", MODELS)
def test_transformers_models_run_and_train(name: str, tmp_path: Path) -> None:
    def logits_and_gradients(model: Any) -> list[Tensor]:
        logits = model(torch.arange(12, device=DEVICE).view(2, 6)).logits
        parameters = [it for key, it in model.named_parameters() if ".mlp." in key]
        return [logits, *torch.autograd.grad(logits, parameters, tensor(*logits.shape, dtype=logits.dtype))]

    ours, theirs = random_model(name, tmp_path)
    with mock.patch.object(wavetile._native, "expert_layer", wraps=wavetile._native.expert_layer) as fused:
        assert_near(logits_and_gradients(ours), logits_and_gradients(theirs), 16)
    assert fused.call_count == ("another" not in name)
    with pytest.raises(TypeError, match="float16 or bfloat16"):
        logits_and_gradients(ours.float())


@pytest.mark.parametrize(
    ("family", "name"),
    [
        ("deepseek_v4", "DeepseekV4"),
        ("glm5_next", "Glm5NextText"),
        ("hy_v4", "HYV4"),
        ("hy_v4_vl", "HYV4VL"),
        ("lfm2_moe", "Lfm2Moe"),
    ],
)
def test_other_models_gates_are_fused(family: str, name: str) -> None:
    code = pytest.importorskip(f"transformers.models.{family}.modeling_{family}", reason="needs transformers")
    sizes = {"hidden_size": 24, "intermediate_size": 16, "moe_intermediate_size": 16, "num_experts": 5}
    config = SimpleNamespace(**sizes, num_local_experts=5, swiglu_limit=1.0, hidden_act="silu")
    experts = getattr(code, f"{name}Experts")(config).to(DEVICE)
    for parameter in experts.parameters():
        parameter.data = normal(*parameter.shape, scale=0.25).data
    x, ids, weights = normal(6, 24), torch.tensor(IDS, device=DEVICE).abs(), normal(6, 2)
    config._experts_implementation = "wavetile"
    with mock.patch.object(wavetile._native, "expert_layer", wraps=wavetile._native.expert_layer) as fused:
        found = experts(x, ids, weights)
        torch.compiler.reset()
        assert_same(torch.compile(experts, fullgraph=True, backend="eager")(x, ids, weights), found)
    assert fused.call_count == 2
    config._experts_implementation = "eager"
    assert_near([found], [experts.double()(x.double(), ids, weights.double())], 4)


def test_the_router_chooses_as_deepseek_s_does(tmp_path: Path) -> None:
    router, x = random_model("deepseek_v3", tmp_path)[1].model.layers[0].mlp.gate.float(), normal(50, 32).float()
    router.e_score_correction_bias.normal_(std=0.1)
    logits, weights, ids = router(x)
    rule: Any = {
        "score": "sigmoid",
        "bias": router.e_score_correction_bias,
        "groups": 4,
        "kept_groups": 2,
        "scale": 2.5,
    }
    found, chosen = wavetile.route(logits, 2, **rule)
    expected = torch.zeros_like(logits).scatter(1, ids, weights)
    torch.testing.assert_close(torch.zeros_like(logits).scatter(1, chosen.long(), found), expected)


def test_transformers_knows_the_name_even_if_it_is_imported_first() -> None:
    pytest.importorskip("transformers", reason="needs transformers")
    code = "import transformers.integrations.moe as it, wavetile; assert 'wavetile' in it.ALL_EXPERTS_FUNCTIONS"
    child = run_python("-c", code)
    assert child.returncode == 0, child.stderr


def test_expert_parallelism_on_two_and_four_processes(tmp_path: Path) -> None:
    child = run_python(Path(__file__).with_name("expert_parallel.py"), tmp_path / "rendezvous", WAVETILE_DEVICE="emu")
    assert child.returncode == 0, child.stderr
