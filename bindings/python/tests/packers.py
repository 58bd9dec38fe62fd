"""Small quantised layers, packed at test time by the libraries that write real checkpoints.

Only their packing code runs, so they are installed without their dependencies: see packers.txt.
"""

import importlib.util
import sys
from collections.abc import Iterator
from importlib import import_module
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch import Tensor, nn


class Layer(NamedTuple):
    name: str
    tensors: dict[str, Tensor]
    config: dict[str, Any]
    # The library's own [N, K] in f32, which a right reader gives exactly.
    dequantized: Tensor


def linear(n: int, k: int, dtype: Any = torch.float32) -> Any:
    """Its weights differ in size from row to row and along each, so that a misplaced scale shows."""
    generator = torch.Generator().manual_seed(n * k)
    sizes = (0.1 + torch.rand(n, 1, generator=generator)) * torch.linspace(0.01, 0.2, k)
    layer = nn.Linear(k, n, bias=False)
    layer.weight = nn.Parameter((torch.randn(n, k, generator=generator) * sizes).to(dtype), requires_grad=False)
    return layer


def skip_init(package: str, **attributes: Any) -> None:
    """Lets a package's modules be imported without its __init__.py, which needs much more and patches transformers."""
    if package not in sys.modules:
        spec = importlib.util.find_spec(package)
        if spec is None:
            raise ModuleNotFoundError(f"No module named {package!r}", name=package)
        sys.modules[package] = importlib.util.module_from_spec(spec)
        vars(sys.modules[package]).update(attributes)


def transformers_fp8() -> Iterator[Layer]:
    fp8 = import_module("transformers.integrations.finegrained_fp8")
    config_of = import_module("transformers").FineGrainedFP8Config
    for name, config in [
        ("block", config_of()),
        ("ue8m0", config_of(scale_fmt="ue8m0")),
        ("tensor", config_of(weight_block_size=None)),
    ]:
        quantizer = SimpleNamespace(quantization_config=config)
        tensors = fp8.Fp8Quantize(quantizer).convert({"weight": linear(256, 384).weight})
        dequantize = fp8.Fp8Dequantize(quantizer)._dequantize_one
        weight = dequantize(tensors["weight"], tensors["weight_scale_inv"], torch.float32)
        yield Layer(f"transformers-fp8-{name}", tensors, config.to_dict(), weight)


def transformers_mxfp4() -> Iterator[Layer]:
    """Its packer is a download, but any bytes are codes, and it has its own reader."""
    generator = torch.Generator().manual_seed(0)
    blocks = torch.randint(256, (2, 24, 3, 16), dtype=torch.uint8, generator=generator)
    scales = torch.randint(115, 130, (2, 24, 3), dtype=torch.uint8, generator=generator)
    mxfp4 = import_module("transformers.integrations.mxfp4")
    experts = mxfp4.convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    tensors = {"down_proj_blocks": blocks[1], "down_proj_scales": scales[1]}
    yield Layer("transformers-gpt-oss", tensors, import_module("transformers").Mxfp4Config().to_dict(), experts[1].T)


def compressed_tensors() -> Iterator[Layer]:
    quantization = import_module("compressed_tensors.quantization")
    compressors = import_module("compressed_tensors.compressors")
    calculate_qparams = import_module("compressed_tensors.quantization.utils").calculate_qparams
    by_row = {"strategy": "channel", "group_size": None}
    for name, preset, changes, (n, k) in [
        ("fp8-static", "FP8", {}, (24, 72)),
        ("fp8-channel", "FP8_DYNAMIC", {}, (24, 72)),
        ("fp8-block", "FP8_BLOCK", {}, (130, 384)),
        ("int8", "W8A8", {}, (24, 72)),
        ("int8-packed", "W8A16", by_row, (24, 70)),
        ("int4", "W4A16", {}, (24, 256)),
        ("int4-asymmetric", "W4A16_ASYM", {}, (21, 256)),
        ("int4-channel", "W4A16_ASYM", by_row, (21, 75)),
        ("int4-unpacked", "W4AFP8", {}, (24, 256)),
        ("mxfp4", "MXFP4", {}, (24, 96)),
        ("mxfp4-weights", "MXFP4A16", {}, (24, 96)),
        ("mxfp8", "MXFP8", {}, (24, 96)),
    ]:
        scheme = quantization.preset_name_to_scheme(preset, ["Linear"])
        scheme.weights = args = quantization.QuantizationArgs(**scheme.weights.model_dump() | changes)
        layer = linear(n, k)
        quantization.initialize_module_for_quantization(layer, scheme)
        # The observers that find each group's extremes are in another package.
        block = args.block_structure or (n if args.strategy == "tensor" else 1, args.group_size or k)
        pool = nn.MaxPool2d(tuple(block), ceil_mode=True)
        scale, zero = calculate_qparams(-pool(-layer.weight[None])[0], pool(layer.weight[None])[0], args)
        for key, value in {"weight_scale": scale, "weight_zero_point": zero}.items():
            if hasattr(layer, key):
                getattr(layer, key).data = value.reshape(getattr(layer, key).shape)
        if hasattr(layer, "input_scale"):
            layer.input_scale.data.fill_(0.03125)
        compressors.compress_module(layer)
        tensors = {key: value.clone() for key, value in layer.state_dict().items()}
        config = quantization.QuantizationConfig(config_groups={"group_0": scheme}, format=scheme.format.value)
        compressors.decompress_module(layer)
        yield Layer(f"compressed-tensors-{name}", tensors, config.model_dump(mode="json"), layer.weight.data.float())


def gptqmodel() -> Iterator[Layer]:
    skip_init("gptqmodel", DEBUG_ON=False, DEVICE_THREAD_POOL=None)
    skip_init("gptqmodel.models")
    quantization = import_module("gptqmodel.quantization")
    torch_linear = import_module("gptqmodel.nn_modules.qlinear.torch").TorchLinear
    to_v1 = import_module("gptqmodel.utils.model").convert_gptq_v2_to_v1_format_module
    n, k = 64, 256
    for name, version, group_size, sym, desc_act in [
        ("symmetric", "gptq", 128, True, False),
        ("v1", "gptq", 32, False, False),
        ("v2", "gptq_v2", 64, False, False),
        ("desc-act", "gptq", 64, False, True),
        ("channel", "gptq", -1, False, False),
    ]:
        settings = {"bits": 4, "group_size": group_size, "sym": sym, "desc_act": desc_act}
        config = quantization.GPTQConfig(**settings, format=quantization.FORMAT(version), offload_to_disk=False)
        layer = linear(n, k)
        # Their zero points are 0, which version 1 cannot hold in a nibble, and 15.
        layer.weight[3].abs_()
        layer.weight[9].abs_().neg_()
        size = k if group_size < 0 else group_size
        order = torch.randperm(k, generator=torch.Generator().manual_seed(0)) if desc_act else torch.arange(k)
        quantizer = quantization.Quantizer(config)
        quantizer.configure(perchannel=True)
        quantizer.find_params(layer.weight[:, order].reshape(-1, size), weight=True)
        packed = torch_linear(**settings, in_features=k, out_features=n)
        g_idx = (order.argsort() // size).int()
        packed.pack_original(layer, quantizer.scale.reshape(n, -1), quantizer.zero.reshape(n, -1), g_idx)
        scales, packed.scales = packed.scales, packed.scales.float()
        weight = packed.dequantize_weight().T
        if version == "gptq":
            to_v1(packed, config)
        tensors = {"qweight": packed.qweight, "qzeros": packed.qzeros, "scales": scales, "g_idx": packed.g_idx}
        yield Layer(f"gptqmodel-{name}", tensors, config.to_dict(), weight)


def autoawq() -> Iterator[Layer]:
    skip_init("awq")
    gemm = import_module("awq.modules.linear.gemm")
    dequantize = import_module("awq.utils.packing_utils").dequantize_gemm
    for group_size in 32, 128:
        layer = linear(96, 256)
        # Its own search for scales needs a model and data.
        low, high = layer.weight.reshape(96, -1, group_size).aminmax(dim=2)
        scales = ((high - low) / 13).half().float().T.contiguous()
        zeros = (-low.T / scales).round() + 1
        tensors = dict(gemm.WQLinear_GEMM.from_linear(layer, 4, group_size, scales=scales, zeros=zeros).state_dict())
        weight = dequantize(tensors["qweight"], tensors["qzeros"], tensors["scales"].float(), 4, group_size).T
        config = import_module("transformers").AwqConfig(group_size=group_size).to_dict()
        yield Layer(f"autoawq-{group_size}", tensors, config, weight)


def quark() -> Iterator[Layer]:
    # Importing this compiles C++, which here would only round to fp4. Without that, its packer truncates.
    extensions = mock.Mock()
    extensions.kernel_ext.fake_quantize_to_low_precision_fp = lambda values, *_: values.clone()
    sys.modules.setdefault("quark.torch.kernel.hw_emulation.extensions", extensions)
    specs = import_module("quark.torch.quantization.config.config")
    quant_linear = import_module("quark.torch.quantization.nn.modules.quantize_linear").QuantLinear
    exported_linear = import_module("quark.torch.export.nn.modules.qparamslinear").QParamsLinear
    saved_name = import_module("quark.torch.export.utils")._fix_state_dict_key_on_save
    fp8, mxfp4 = specs.FP8E4M3PerTensorSpec, specs.OCP_MXFP4Spec
    for name, weights, inputs, pack_method in [
        ("fp8-static", fp8(), fp8(), "reorder"),
        ("fp8-channel", specs.FP8E4M3PerChannelSpec(0), specs.FP8E4M3PerChannelSpec(1, is_dynamic=True), "reorder"),
        ("int8-static", specs.Int8PerChannelSpec(0, symmetric=True), specs.Int8PerTensorSpec(), "reorder"),
        ("mxfp4", mxfp4(-1, is_dynamic=False), mxfp4(-1), "reorder"),
        ("int4", specs.Int4PerGroupSpec(1, 32), None, "reorder"),
        ("uint4", specs.Uint4PerGroupSpec(1, 64), None, "reorder"),
        ("uint4-in-order", specs.Uint4PerGroupSpec(1, 64), None, "order"),
    ]:
        scheme = specs.QLayerConfig(
            weight=weights.to_quantization_spec(), input_tensors=inputs and inputs.to_quantization_spec()
        )
        layer = quant_linear.from_float(linear(24, 128), scheme)
        for quantizer in layer.weight_quantizer, layer.input_quantizer:
            if quantizer is not None and not quantizer.is_dynamic:
                quantizer.disable_fake_quant()
                quantizer(layer.weight.data)
        packed = exported_linear(layer, "quark", pack_method)
        tensors = {saved_name(f"it.{key}")[0].removeprefix("it."): value for key, value in packed.state_dict().items()}
        export = {"export": {"weight_format": "real_quantized", "pack_method": pack_method}}
        config = specs.QConfig(global_quant_config=scheme).to_dict() | export
        yield Layer(f"quark-{name}", tensors, config, packed._get_qweight(packed.weight).float())


PACKERS = [transformers_fp8, transformers_mxfp4, compressed_tensors, gptqmodel, autoawq, quark]


def layers() -> Iterator[Layer]:
    for packer in PACKERS:
        yield from packer()
