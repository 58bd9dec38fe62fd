//! The schemes that a `quantization_config` allows, by its `quant_method`.

use serde_json::Value;

use super::scheme::{Dialect, Groups, Inputs, Scheme, Weights, unsupported};
use super::specs;
use crate::error::require;
use crate::quantized::Format;
use crate::quantized::matrix::BLOCK;
use crate::{Error, Result};

/// Each scheme under its name in the config. One that cannot be read is no error yet: it may be for other layers.
pub(super) type Schemes = Vec<(String, Result<Scheme>)>;

pub(super) fn schemes(text: &str) -> Result<Schemes> {
    let whole: Value =
        serde_json::from_str(text).map_err(|why| Error::InvalidArgument(format!("the config is not JSON: {why}")))?;
    let nested = [&whole["quantization_config"], &whole["text_config"]["quantization_config"]];
    let config = nested.into_iter().find(|config| config.is_object()).unwrap_or(&whole);
    let method = &config["quant_method"];
    require!(method.is_string(), "the config has no `quant_method`, nor a `quantization_config` with one");
    // GPTQModel then transforms some layers' inputs as it runs, and no tensor says so.
    if config["rotation"].is_string() {
        return Err(unsupported(format!("the `rotation` {}", config["rotation"])));
    }
    let only = |scheme| Ok(vec![(word(method), scheme)]);
    match word(method).as_str() {
        "fp8" => only(fp8(config)),
        "fbgemm_fp8" => only(Ok(Weights::Scaled(Format::Fp8Channel).into())),
        "mxfp4" => only(Ok(Weights::GptOss.into())),
        "awq" => only(awq(config)),
        "gptq" => {
            // GPTQModel's `dynamic` has other settings for some layers.
            let others = entries(&config["dynamic"]).map(|(name, changes)| (name.clone(), gptq(config, changes)));
            Ok([(word(method), gptq(config, config))].into_iter().chain(others).collect())
        }
        "compressed-tensors" | "compressed_tensors" => specs::compressed_tensors(config),
        "quark" => Ok(specs::quark(config)),
        _ => {
            let algorithm = config["quant_algo"].as_str().map_or(String::new(), |name| format!(" ({name})"));
            Err(Error::Unsupported(format!(
                "the `quant_method` {method}{algorithm} is not supported; fp8, fbgemm_fp8, compressed-tensors, quark, \
                 mxfp4, gptq and awq are"
            )))
        }
    }
}

fn fp8(config: &Value) -> Result<Scheme> {
    let format = match &config["weight_block_size"] {
        Value::Null => Format::Fp8Channel,
        size if is_usual_block(size) => Format::Fp8Block,
        size => return Err(unsupported(format!("fp8 with a `weight_block_size` of {size}"))),
    };
    choice(config, &["fmt"], &["e4m3"])?;
    let is_static = choice(config, &["activation_scheme"], &["dynamic", "static"])? == "static";
    let inputs = match choice(config, &["scale_fmt"], &["float", "ue8m0"])? {
        _ if is_static => Inputs::Static,
        "ue8m0" if format == Format::Fp8Block => Inputs::PowersOfTwo,
        _ => Inputs::Usual,
    };
    Ok(Scheme { weights: Weights::Scaled(format), inputs })
}

fn gptq(config: &Value, changes: &Value) -> Result<Scheme> {
    let setting = |key| changes.get(key).unwrap_or(&config[key]);
    require_four_bits("gptq", setting("bits"))?;
    if config["is_marlin_format"] == true {
        return Err(unsupported("gptq with `is_marlin_format`"));
    }
    let is_v1 = choice(config, &["checkpoint_format", "format"], &["gptq", "gptq_v2"])? == "gptq";
    let groups = Groups { size: group_size(setting("group_size"))?, are_shuffled: *setting("desc_act") == true };
    Ok(Weights::Gptq { groups, is_v1 }.into())
}

fn awq(config: &Value) -> Result<Scheme> {
    require_four_bits("awq", config.get("bits").unwrap_or(&config["w_bit"]))?;
    choice(config, &["version", "checkpoint_format", "format"], &["gemm"])?;
    if config["zero_point"] == false {
        return Err(unsupported("awq without a `zero_point`"));
    }
    if config["backend"] == "llm-awq" {
        return Err(unsupported("awq as the `backend` llm-awq packs it"));
    }
    let size = group_size(config.get("group_size").unwrap_or(&config["q_group_size"]))?;
    let dialect =
        Dialect { names: ["qweight", "scales", "qzeros"], is_interleaved: is_interleaved(config)?, is_signed: false };
    Ok(Weights::Awq { groups: Groups { size, are_shuffled: false }, dialect }.into())
}

fn require_four_bits(method: &str, bits: &Value) -> Result<()> {
    require!(bits.is_number(), "the config of {method} has no number of `bits`");
    if bits.as_f64() == Some(4.0) { Ok(()) } else { Err(unsupported(format!("{method} of {bits} bits"))) }
}

/// Quark, which also writes AWQ's configs, can leave a word's nibbles in order.
pub(super) fn is_interleaved(config: &Value) -> Result<bool> {
    Ok(choice(config.get("export").unwrap_or(config), &["pack_method"], &["reorder", "order"])? == "reorder")
}

pub(super) fn group_size(size: &Value) -> Result<usize> {
    let size_or_row = if *size == -1 { Some(u64::MAX) } else { size.as_u64().filter(|&size| size > 0) };
    let wrong = || Error::InvalidArgument(format!("the config's `group_size` must be positive or -1, not {size}"));
    size_or_row.map(|size| size.try_into().unwrap_or(usize::MAX)).ok_or_else(wrong)
}

pub(super) fn is_usual_block(size: &Value) -> bool {
    *size == serde_json::json!([BLOCK, BLOCK]) || *size == "128x128"
}

/// The value of the first of the keys that is set. It must be one of the choices, of which the first is the default.
fn choice(config: &Value, keys: &[&str], choices: &[&'static str]) -> Result<&'static str> {
    let Some(key) = keys.iter().find(|&key| !config[key].is_null()) else { return Ok(choices[0]) };
    let chosen = choices.iter().copied().find(|&choice| choice == word(&config[key]));
    chosen.ok_or_else(|| unsupported(format!("the `{key}` {}", config[key])))
}

/// A string in lower case, or nothing for any other value.
pub(super) fn word(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_ascii_lowercase()
}

/// An object's entries, or none for any other value.
pub(super) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}
