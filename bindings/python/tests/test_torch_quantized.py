"""Quantised layers on PyTorch's tensors, and models of them."""

import copy
import json
from pathlib import Path
from typing import Any
from unittest import mock

import pytest

pytest.importorskip("torch")

import numpy as np
import torch
from quantized_support import (
    FORMATS,
    FP8_BLOCK,
    KINDS,
    assert_right,
    has_short_sums,
    layer,
    multiplied,
    quantized_x,
    reals,
)
from support import Array
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch_support import DEVICE, needs_gpu, network

import wavetile
import wavetile.torch
from wavetile import Quantized, linear, moe, quantize
from wavetile.torch import QuantizedLinear, load_quantized, quantize_linear


def needs_wider_bound(format: str) -> bool:
    return DEVICE == "cuda" and has_short_sums(format, wavetile.Device().chip)


def tensor(array: Array, device: str = DEVICE) -> Tensor:
    """With the same type and strides."""
    integers = torch.from_numpy(array.copy("K").view(f"i{array.itemsize}"))
    return integers.to(device).view(getattr(torch, array.dtype.name))


def array(values: Tensor) -> Array:
    integers = values.detach().cpu().view(getattr(torch, f"int{8 * values.element_size()}"))
    return np.asarray(integers.numpy().view(str(values.dtype).removeprefix("torch.")))


def weights(format: Any = "mxfp4", seed: int = 0) -> Quantized:
    return quantize(tensor(reals(24, 160, seed=seed)), format)


@pytest.mark.parametrize("kind", KINDS)
def test_checkpoints_of_tensors(kind: str) -> None:
    tensors, config, values, format, activations = layer(kind, 24, 160)
    w = Quantized.from_checkpoint({name: tensor(it) for name, it in tensors.items()}, config)
    torch.testing.assert_close(w.dequantize(), tensor(values).float(), rtol=0, atol=0)
    x, bias = tensor(reals(3, 2, 161)).bfloat16().transpose(0, 1)[..., 1:], tensor(reals(48))[::2]
    y = linear(x, w, bias)
    assert (y.dtype, y.device) == (x.dtype, x.device)
    assert_right(array(y), multiplied(array(x), format, activations), values, array(bias), needs_wider_bound(format))


@pytest.mark.parametrize("format", FORMATS[:-1])
def test_quantised_activations_when_compiled(format: str) -> None:
    torch.compiler.reset()
    w, (codes, scales, values) = weights(format), quantized_x(reals(5, 160), format)
    for call in linear, torch.compile(linear, fullgraph=True, backend="aot_eager"):
        y = call(tensor(codes), w, x_scale=tensor(np.asfortranarray(scales)), out_dtype=torch.bfloat16)
        assert y.dtype == torch.bfloat16
        assert_right(array(y), values, array(w.dequantize()), short_sums=needs_wider_bound(format))


def test_pairs_of_fp4_in_their_own_type() -> None:
    w, (codes, scales, values) = weights("mxfp4"), quantized_x(reals(2, 3, 160), "mxfp4")
    y = linear(tensor(codes).view(torch.float4_e2m1fn_x2).transpose(0, 1), w, x_scale=tensor(scales).transpose(0, 1))
    assert_right(array(y), values.swapaxes(0, 1), array(w.dequantize()))


def test_to_fnuz() -> None:
    codes = torch.tensor([448, -0.0, -3], device=DEVICE).to(torch.float8_e4m3fn)
    halves, doubled = wavetile.to_fnuz(codes, torch.tensor(0.5, device=DEVICE))
    assert (halves.dtype, halves.device, doubled.device) == (torch.float8_e4m3fnuz, codes.device, codes.device)
    assert (halves.cpu().float().tolist(), doubled.item()) == ([224, 0, -1.5], 1)


def test_compiled_from_the_first_call_with_dynamic_sizes() -> None:
    torch.compiler.reset()
    compiled = torch.compile(lambda x, w, bias: linear(x * 2, w, bias) * 2, fullgraph=True, dynamic=True)
    bias = tensor(reals(24))
    for w in weights("int4"), weights("int4", seed=1), quantize(reals(24, 160), "fp8_block", activations=0.5):
        for rows in 3, 5:
            x = tensor(reals(rows, 160))
            assert torch.equal(compiled(x, w, bias), linear(x * 2, w, bias) * 2)


def test_the_operator() -> None:
    class Recording(TorchDispatchMode):
        def __torch_dispatch__(self, operator: Any, _: Any, arguments: Any = (), options: Any = None) -> Any:
            calls.append((operator, arguments))
            return operator(*arguments, **options or {})

    calls: list[Any] = []
    w, x = weights(), tensor(reals(3, 160))
    with Recording():
        y = linear(x, w)
    [(operator, arguments)] = calls
    torch.library.opcheck(operator, arguments, test_utils=["test_schema", "test_faketensor"])
    assert torch.equal(operator(x, arguments[1].clone(), arguments[2]), y)
    with pytest.raises(ValueError, match="not prepared for this layer"):
        operator(x, arguments[1][:-1], arguments[2])
    # It uses the copy that the device has, so it cannot see a change to the one on the host.
    if DEVICE == "cpu":
        arguments[1].zero_()
        assert torch.equal(operator(*arguments), y)
    assert linear(x.to("meta"), w, out_dtype=torch.float32).shape == (3, 24)


@pytest.mark.parametrize("backend", [None, "aot_eager"])
def test_only_asking_for_a_gradient_fails(backend: str | None) -> None:
    torch.compiler.reset()
    w, x = weights(), tensor(reals(3, 160)).requires_grad_()
    y = (torch.compile(linear, backend=backend, fullgraph=True) if backend else linear)(x, w)
    assert torch.equal(y, linear(x.detach(), w))
    with pytest.raises(NotImplementedError, match="has no gradient"):
        y.sum().backward()
    with pytest.raises(NotImplementedError, match="only matmul can be used"):
        torch.func.jvp(lambda x: linear(x, w), (x,), (x,))


def test_quantize_linear() -> None:
    model, x = network().half(), tensor(reals(5, 24))
    first = quantize(model[0].weight, "int4")
    expected = model[2](model[1](linear(x, first, model[0].bias)))
    assert quantize_linear(model, "int4", skip=["2"]) is model
    assert [type(model[0]), type(model[2][0])] == [QuantizedLinear, nn.Linear]
    assert torch.equal(model(x), expected)
    assert torch.equal(copy.deepcopy(model).cpu().to(DEVICE)(x), expected)
    assert copy.deepcopy(model).to("meta")(x.to("meta")).shape == (5, 8)
    assert model[0].weight.dequantize().device == x.device
    with torch.autocast(DEVICE, torch.float16):
        assert torch.equal(model(x.float()), expected)
    with pytest.warns(UserWarning, match="state_dict lacks the weights"):
        model.state_dict()


def test_quantize_linear_changes_all_or_nothing() -> None:
    model = network().requires_grad_(False)
    model[2][0].weight[1, 2] = torch.nan
    with pytest.raises(ValueError, match=r"2\.0: only finite values"):
        quantize_linear(model, "mxfp8")
    assert type(model[0]) is nn.Linear


def tiny(name: str = "Llama", **settings: Any) -> Any:
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = getattr(transformers, f"{name}Config")(vocab_size=48, bos_token_id=0, eos_token_id=1, **sizes, **settings)
    torch.manual_seed(0)
    return transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float16).eval()


def save(folder: Path, model: Any, kind: str, names: list[str], shards: int = 1, **changes: Tensor | None) -> None:
    """Writes a checkpoint in which those layers are quantised, and makes them so in the model too."""
    from safetensors.torch import save_file

    state = dict(model.named_parameters())
    for seed, name in enumerate(names):
        old = model.get_submodule(name)
        shape = state.pop(f"{name}.weight").shape
        tensors, config, *_ = layer(kind, *shape[:: -1 if hasattr(old, "nf") else 1], seed)
        state |= {f"{name}.{last}": tensor(it, "cpu") for last, it in tensors.items()}
        model.set_submodule(
            name, QuantizedLinear(Quantized.from_checkpoint(tensors, config), getattr(old, "bias", None))
        )
    state = {key: value.detach().contiguous() for key, value in (state | changes).items() if value is not None}
    files = {key: f"model{f'-{at % shards}' * (shards > 1)}.safetensors" for at, key in enumerate(state)}
    for file in set(files.values()):
        save_file({key: state[key] for key in state if files[key] == file}, folder / file)
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))
    scheme = {"quantization_config": layer(kind, 8, 32).config, "architectures": [type(model).__name__]}
    (folder / "config.json").write_text(json.dumps(model.config.to_dict() | scheme))


QUERY, DOWN = "model.layers.0.self_attn.q_proj", "model.layers.0.mlp.down_proj"
TOKENS = torch.tensor([[3, 14, 15, 9]], device=DEVICE)


def assert_loads_as(folder: Path, model: Any) -> Any:
    loaded = load_quantized(folder, device=DEVICE)
    assert [type(it) for it in loaded.modules()] == [type(it) for it in model.modules()]
    with torch.no_grad():
        assert torch.equal(loaded(TOKENS).logits, model.to(DEVICE)(TOKENS).logits)
    return loaded


@pytest.mark.parametrize(
    "kind", ["fp8_block-ue8m0", "int8_channel-static", "mxfp4-dynamic", "mxfp4-oss", "int4-gptq/32s", "int4-awq/64"]
)
def test_load_quantized(tmp_path: Path, kind: str) -> None:
    model = tiny(attention_bias=True, tie_word_embeddings=True)
    nn.init.normal_(model.get_submodule(QUERY).bias)
    save(tmp_path, model, kind, [QUERY, DOWN], shards=3 if "int" in kind else 1)
    assert_loads_as(tmp_path, model)


def test_a_loaded_model_generates_and_compiles(tmp_path: Path) -> None:
    torch.compiler.reset()
    model = tiny()
    save(tmp_path, model, "int4-gptq/128", [QUERY, DOWN, "lm_head"], **{f"{DOWN}.bias": torch.zeros(64).half()})
    (tmp_path / "generation_config.json").write_text('{"max_new_tokens": 2, "min_new_tokens": 2}')
    loaded = assert_loads_as(tmp_path, model)
    assert torch.equal(loaded.generate(TOKENS), model.generate(TOKENS, max_new_tokens=2, min_new_tokens=2))
    compiled = torch.compile(loaded, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(TOKENS, use_cache=False).logits, loaded(TOKENS).logits)


def test_loading_never_widens_the_weights(tmp_path: Path) -> None:
    save(tmp_path, tiny(), "fp8_block", [DOWN])
    with mock.patch("wavetile.torch._checkpoint.replace") as replace:
        load_quantized(tmp_path, dtype=torch.bfloat16)
    assert [old.weight.untyped_storage().nbytes() for old in replace.call_args.args[1]] == [2]


def test_loading_a_quantised_head_that_the_config_ties(tmp_path: Path) -> None:
    model = tiny(tie_word_embeddings=True)
    model.lm_head.weight = nn.Parameter(model.lm_head.weight.clone())
    save(tmp_path, model, "fp8_block", ["lm_head"])
    assert_loads_as(tmp_path, model)


@pytest.mark.parametrize("prefix", ["model.", ""])
def test_loading_beside_plain_experts_and_under_other_names(tmp_path: Path, prefix: str) -> None:
    model, file = tiny("Mixtral", num_key_value_heads=1), tmp_path / "model.safetensors"
    from safetensors.torch import load_file, save_file

    save(tmp_path, model, "fp8_block", [QUERY])
    save_file({key.replace("model.", prefix): value.clone() for key, value in load_file(file).items()}, file)
    assert_loads_as(tmp_path, model)


@pytest.mark.parametrize(
    ("name", "kind", "holder", "projections"),
    [
        ("Mixtral", "int4-gptq/32s", "block_sparse_moe", ["w1", "w3", "w2"]),
        ("Qwen3Moe", "fp8_block", "mlp", ["gate_proj", "up_proj", "down_proj"]),
        ("GptOss", "mxfp4-oss", "mlp", ["gate_up_proj", "down_proj"]),
    ],
)
def test_loading_quantised_experts(tmp_path: Path, name: str, kind: str, holder: str, projections: list[str]) -> None:
    sizes = {"num_key_value_heads": 1, "num_local_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 128}
    model, changes = tiny(name, **sizes), {}
    experts, start = model.model.layers[0].mlp.experts, f"model.layers.0.{holder}.experts"
    inner = experts.down_proj.shape[1 if experts.is_transposed else 2]
    shapes = [(2 * inner, 64), (64, inner)] if name == "GptOss" else [(inner, 64), (inner, 64), (64, inner)]
    # A gate and its up projection have one g_idx, which follows from the seed.
    seeds = [0, 0 if "gptq" in kind else 2, 4]
    each = [
        [layer(kind, *shape, seed + number) for number in (0, 1)] for shape, seed in zip(shapes, seeds, strict=False)
    ]
    for projection, (first, second) in zip(projections, each, strict=True):
        for last in first.tensors:
            both = [tensor(it.tensors[last], "cpu") for it in (first, second)]
            apart = {f"{start}.{number}.{projection}.{last}": it for number, it in enumerate(both)}
            changes |= {f"{start}.{projection}_{last}": torch.stack(both)} if name == "GptOss" else apart
    plain = dict.fromkeys(f"model.layers.0.mlp.experts.{it}" for it in ("gate_up_proj", "down_proj"))
    save(tmp_path, model, kind, [], **changes | plain)

    loaded = load_quantized(tmp_path, device=DEVICE)
    ours = loaded.model.layers[0].mlp.experts
    for weights, parts in (ours.gate_up_proj, each[:-1]), (ours.down_proj, each[-1:]):
        expected = torch.cat([torch.stack([torch.tensor(it.values) for it in part]) for part in parts], 1)
        assert torch.equal(weights.dequantize(), expected.float())
    x, ids, shares = tensor(reals(3, 64) / 64), TOKENS.new_tensor([[0, 1]] * 3), tensor(reals(3, 2))
    more: Any = {"gate_up_bias": ours.gate_up_proj_bias, "down_bias": ours.down_proj_bias} if name == "GptOss" else {}
    more |= {"activation": "gpt_oss", "gating": "pairs"} if name == "GptOss" else {}
    with torch.no_grad():
        assert torch.equal(ours(x, ids, shares), moe(x, ours.gate_up_proj, ours.down_proj, shares, ids, **more))
        torch.compiler.reset()
        assert torch.equal(torch.compile(ours, fullgraph=True, backend="eager")(x, ids, shares), ours(x, ids, shares))
    assert loaded.generate(TOKENS, max_new_tokens=1).shape == (1, 5)
    with pytest.warns(UserWarning, match="state_dict lacks the weights"):
        loaded.state_dict()


def test_loading_the_scales_of_an_activation(tmp_path: Path) -> None:
    model, scales = tiny("Starcoder2"), torch.linspace(0.5, 2, 96).half()
    save(tmp_path, model, "int4-awq/32", ["model.layers.0.mlp.c_proj"], **{"model.layers.0.mlp.act.scales": scales})
    model.model.layers[0].mlp.act.register_forward_hook(lambda _, __, it: it / scales.to(DEVICE))
    with torch.no_grad():
        assert torch.equal(load_quantized(tmp_path, device=DEVICE)(TOKENS).logits, model.to(DEVICE)(TOKENS).logits)


@pytest.mark.parametrize("method", ["quark", "compressed-tensors"])
def test_names_choose_between_schemes_that_fit_the_same_tensors(tmp_path: Path, method: str) -> None:
    save(tmp_path, tiny(), "mxfp4", [QUERY, DOWN])
    config = json.loads((tmp_path / "config.json").read_text())
    dynamic = layer("mxfp4-dynamic", 8, 32).config["global_quant_config"]
    config["quantization_config"]["layer_quant_config"] = {"*.mlp.*": dynamic}
    if method != "quark":
        spec = {"type": "float", "num_bits": 4, "strategy": "group", "group_size": 32}
        groups = {"rest": {"targets": ["Linear"], "weights": spec}}
        groups["mlp"] = {"targets": ["re:.*mlp"], "weights": spec, "input_activations": spec}
        config["quantization_config"] = {"quant_method": method, "config_groups": groups}
    (tmp_path / "config.json").write_text(json.dumps(config))
    loaded = load_quantized(tmp_path)
    assert [loaded.get_submodule(it).weight.activations for it in (QUERY, DOWN)] == ["unchanged", "dynamic"]
    if method != "quark":
        groups["mlp"]["input_activations"] = spec | {"symmetric": False}
        (tmp_path / "config.json").write_text(json.dumps(config))
        with pytest.raises(NotImplementedError, match="down_proj"):
            load_quantized(tmp_path)


def test_loading_conv1d(tmp_path: Path) -> None:
    model = tiny("GPT2")
    save(tmp_path, model, "int4-gptq/128", ["transformer.h.0.attn.c_attn"])
    assert_loads_as(tmp_path, model)


def test_quantize_linear_unties_the_head() -> None:
    model = quantize_linear(tiny("GPT2").to(DEVICE), "fp8_channel")
    assert sum(isinstance(it, QuantizedLinear) for it in model.modules()) == 5
    model.tie_weights()
    assert isinstance(model.lm_head.weight, Quantized)
    assert model.generate(TOKENS, max_new_tokens=1).shape == (1, 5)


def codes(name: str, *shape: int) -> dict[str, Tensor]:
    scales = torch.ones(*shape[:-2], 1, 1)
    return {f"{name}.weight": torch.ones(shape).to(torch.float8_e4m3fn), f"{name}.weight_scale_inv": scales}


@pytest.mark.parametrize(
    ("name", "changes", "error", "message"),
    [
        ("Llama", codes(DOWN, 64, 96) | {f"{DOWN}.weight_scale_inv": None}, ValueError, "down_proj: .* no tensor"),
        ("Llama", codes(DOWN, 64, 96) | {f"{DOWN}.weight": None}, ValueError, "down_proj: .* no tensor"),
        ("Llama", codes(DOWN, 64, 64), ValueError, r"down_proj has the shape \[64, 64\] .* \[64, 96\]"),
        ("Llama", codes("model.embed_tokens", 48, 64), NotImplementedError, "embed_tokens .* Embedding"),
        ("Llama", {}, ValueError, "none of its layers is quantised"),
        ("Mixtral", codes("model.layers.0.block_sparse_moe.experts.0.w1", 96, 64), NotImplementedError, "up_proj of"),
        ("Mixtral", codes("model.layers.0.mlp.experts", 8, 64, 96), NotImplementedError, r"mlp\.experts .* 3-D"),
    ],
)
def test_checkpoints_that_are_refused(tmp_path: Path, name: str, changes: Any, error: Any, message: str) -> None:
    save(tmp_path, tiny(name), "fp8_block", [], **changes)
    assert json.loads((tmp_path / "config.json").read_text())["quantization_config"] == FP8_BLOCK
    with pytest.raises(error, match=message):
        load_quantized(tmp_path)


@needs_gpu
@pytest.mark.parametrize("format", FORMATS)
def test_a_graph_captures_a_call(format: str) -> None:
    w, x, graph = weights(format), tensor(reals(5, 160)), torch.cuda.CUDAGraph()
    linear(x, w)
    with torch.cuda.graph(graph):
        y = linear(x, w)
    x.copy_(tensor(reals(5, 160, seed=1)))
    graph.replay()
    assert torch.equal(y, linear(x, w))


@needs_gpu
def test_weights_live_in_pytorchs_memory_and_move_with_their_layer() -> None:
    model, before = QuantizedLinear(quantize(reals(256, 512), "int4")), torch.cuda.memory_allocated()
    assert model.cuda().weight.nbytes <= torch.cuda.memory_allocated() - before
    model.cpu()
    assert torch.cuda.memory_allocated() == before


@needs_gpu
def test_compiled_into_graphs() -> None:
    torch.compiler.reset()
    model = quantize_linear(network().half(), "int4")
    compiled = torch.compile(model, fullgraph=True, mode="reduce-overhead")
    with torch.no_grad():
        for seed in range(4):
            x = tensor(reals(5, 24, seed=seed))
            torch.testing.assert_close(compiled(x), model(x))
