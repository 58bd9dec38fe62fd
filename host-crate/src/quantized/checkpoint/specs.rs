//! The configs of compressed-tensors and Quark, which specify a layer's weights and its inputs apart.

use serde_json::Value;

use super::config::{Schemes, entries, group_size, is_interleaved, is_usual_block, word};
use super::scheme::{Dialect, Groups, Inputs, Scheme, Weights, unsupported};
use crate::Result;
use crate::error::require;
use crate::quantized::Format;
use crate::quantized::matrix::MX_GROUP;

/// How one operand is quantised.
struct Spec {
    /// By Quark's names, such as `int8` and `fp8_e4m3`.
    dtype: String,
    grain: Grain,
    symmetric: bool,
    is_dynamic: bool,
}

/// What shares a scale.
#[derive(PartialEq)]
enum Grain {
    TensorOrRow,
    Group(usize),
    Block,
    /// In words, for an error.
    Other(String),
}

pub(super) fn compressed_tensors(config: &Value) -> Result<Schemes> {
    // Transforms at other places are already part of the weights.
    let transforms = entries(&config["transform_config"]["config_groups"]);
    let mut uses = transforms.flat_map(|(_, transform)| transform["apply"].as_array()).flatten();
    if uses.any(|it| it["location"] == "input" || it["location"] == "output") {
        return Err(unsupported("a `transform_config` that changes a layer's inputs or outputs"));
    }
    let scheme = |group: &Value| {
        let format = if group["format"].is_string() { &group["format"] } else { &config["format"] };
        if *format == "marlin-24" || *format == "lut-b" {
            return Err(unsupported(format!("the `format` {format}")));
        }
        let weights = compressed_spec(&group["weights"])?;
        let order = &group["weights"]["actorder"];
        let are_shuffled = *order == true || matches!(word(order).as_str(), "group" | "dynamic");
        let size = match (weights.dtype.as_str(), &weights.grain) {
            ("int4", Grain::TensorOrRow) => usize::MAX,
            ("int4", &Grain::Group(size)) => size,
            _ => return scaled(&weights, &compressed_spec(&group["input_activations"])?),
        };
        Ok(Weights::CompressedInt4 { groups: Groups { size, are_shuffled }, symmetric: weights.symmetric }.into())
    };
    let groups = entries(&config["config_groups"]).filter(|(_, group)| !group["weights"].is_null());
    let schemes: Schemes = groups.map(|(name, group)| (name.clone(), scheme(group))).collect();
    require!(!schemes.is_empty(), "none of the config's `config_groups` spells out its `weights`");
    Ok(schemes)
}

fn compressed_spec(spec: &Value) -> Result<Spec> {
    let bits = spec["num_bits"].as_u64().unwrap_or(8);
    let dtype = match word(&spec["type"]).as_str() {
        _ if !spec.is_object() => String::new(),
        "float" if bits == 8 => "fp8_e4m3".into(),
        "float" => format!("fp{bits}"),
        "" => format!("int{bits}"),
        other => format!("{other}{bits}"),
    };
    let grain = match word(&spec["strategy"]).as_str() {
        "tensor" | "channel" | "token" => Grain::TensorOrRow,
        "" if spec["group_size"].is_null() => Grain::TensorOrRow,
        "group" | "" => Grain::Group(group_size(&spec["group_size"])?),
        "block" => block(&spec["block_structure"]),
        "tensor_group" if dtype == "fp4" => Grain::Other("with two levels of scales (NVFP4)".into()),
        other => Grain::Other(format!("with the `strategy` {other}")),
    };
    Ok(Spec { dtype, grain, symmetric: spec["symmetric"] != false, is_dynamic: spec["dynamic"] == true })
}

pub(super) fn quark(config: &Value) -> Schemes {
    let scheme = |layer: &Value| {
        if layer["weight"].is_array() {
            return Err(unsupported("quantising a `weight` in stages, as NVFP4 does,"));
        }
        let weights = quark_spec(&layer["weight"])?;
        let (dtype @ ("int4" | "uint4"), &Grain::Group(size)) = (weights.dtype.as_str(), &weights.grain) else {
            return scaled(&weights, &quark_spec(&layer["input_tensors"])?);
        };
        let names = ["weight", "weight_scale", "weight_zero_point"];
        let dialect = Dialect { names, is_interleaved: is_interleaved(config)?, is_signed: dtype == "int4" };
        Ok(Weights::Awq { groups: Groups { size, are_shuffled: false }, dialect }.into())
    };
    let others = entries(&config["layer_type_quant_config"]).chain(entries(&config["layer_quant_config"]));
    let layers = entries(config).filter(|(key, _)| *key == "global_quant_config").chain(others);
    layers.filter(|(_, layer)| !layer["weight"].is_null()).map(|(name, layer)| (name.clone(), scheme(layer))).collect()
}

fn quark_spec(spec: &Value) -> Result<Spec> {
    let axis = &spec["ch_axis"];
    let scales = word(&spec["scale_format"]);
    let grain = match word(&spec["qscheme"]).as_str() {
        _ if !["", "float32", "e8m0"].contains(&&*scales) => Grain::Other(format!("with the `scale_format` {scales}")),
        "per_tensor" => Grain::TensorOrRow,
        "per_channel" if *axis == 0 || *axis == -2 => Grain::TensorOrRow,
        "per_group" if *axis == 1 || *axis == -1 => Grain::Group(group_size(&spec["group_size"])?),
        "per_block" => block(&spec["block_size"]),
        _ => Grain::Other(format!("with the `qscheme` {} and the `ch_axis` {axis}", spec["qscheme"])),
    };
    let dtype = word(&spec["dtype"]);
    // Its floats have no zero points, whatever the flag says.
    let symmetric = spec["symmetric"] != false || dtype.starts_with("fp");
    Ok(Spec { dtype, grain, symmetric, is_dynamic: spec["is_dynamic"] == true })
}

fn block(size: &Value) -> Grain {
    if is_usual_block(size) { Grain::Block } else { Grain::Other(format!("in blocks of {size}")) }
}

/// The scheme of any format but int4.
fn scaled(weights: &Spec, inputs: &Spec) -> Result<Scheme> {
    let dtype = weights.dtype.as_str();
    let format = match (dtype, &weights.grain) {
        ("fp8_e4m3", Grain::Block) => Format::Fp8Block,
        ("fp8_e4m3", Grain::TensorOrRow) => Format::Fp8Channel,
        ("int8", Grain::TensorOrRow) => Format::Int8Channel,
        ("fp4", Grain::Group(MX_GROUP)) => Format::Mxfp4,
        ("fp8_e4m3", Grain::Group(MX_GROUP)) => Format::Mxfp8,
        ("int4" | "uint4", Grain::TensorOrRow) => return Err(unsupported(format!("Quark's {dtype} without groups"))),
        (_, Grain::TensorOrRow) => return Err(unsupported(format!("{dtype} with a scale for the tensor or each row"))),
        (_, Grain::Group(size)) => return Err(unsupported(format!("{dtype} in groups of {size}"))),
        (_, Grain::Block) => return Err(unsupported(format!("{dtype} in blocks"))),
        (_, Grain::Other(words)) => return Err(unsupported(format!("{dtype} {words}"))),
    };
    if !weights.symmetric {
        return Err(unsupported(format!("{dtype} with asymmetric weights")));
    }
    let inputs = match format {
        _ if inputs.dtype != dtype => Inputs::Usual,
        _ if !inputs.symmetric => return Err(unsupported(format!("{dtype} with asymmetric inputs"))),
        Format::Mxfp4 | Format::Mxfp8 if inputs.grain == weights.grain => Inputs::Dynamic,
        Format::Mxfp4 | Format::Mxfp8 => Inputs::Usual,
        _ if inputs.is_dynamic => Inputs::Usual,
        _ => Inputs::Static,
    };
    Ok(Scheme { weights: Weights::Scaled(format), inputs })
}
