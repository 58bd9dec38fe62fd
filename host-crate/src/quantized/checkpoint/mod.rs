//! Reading a layer as a checkpoint has it: the config gives the possible schemes, and each scheme has a reader.

mod config;
mod int4;
mod scaled;
mod scheme;
mod specs;
mod tensor;
#[cfg(test)]
mod tests;
mod transpose;

use scheme::{Scheme, Weights};
use tensor::Layer;
pub use tensor::Tensor;

use super::{Activations, Quantized};
use crate::error::require;
use crate::{Error, Result};

impl Quantized {
    /// Reads one layer of a checkpoint.
    ///
    /// `tensors` go by their last names, such as `qweight`, and those that are not needed are ignored. `config` is the
    /// JSON text of `quantization_config`, or of a config.json that holds one. Its `quant_method` may be `fp8`,
    /// `fbgemm_fp8`, `compressed-tensors`, `quark`, `mxfp4`, `gptq` or `awq`. Of several schemes in it, the one that
    /// fits the tensors is taken.
    ///
    /// ```
    /// use wavetile::DType;
    /// use wavetile::quantized::{Quantized, Tensor};
    ///
    /// let scale = 0.5f32.to_le_bytes();
    /// let tensors = [
    ///     Tensor::new("weight", DType::E4m3, &[1, 2], &[0x38, 0xc4]),
    ///     Tensor::new("weight_scale_inv", DType::F32, &[1, 1], &scale),
    /// ];
    /// let config = r#"{"quant_method": "fp8", "weight_block_size": [128, 128]}"#;
    /// assert_eq!(Quantized::from_checkpoint(&tensors, config)?.dequantize(), [0.5, -1.5]);
    /// # Ok::<(), wavetile::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Unsupported`] names a scheme that no [`Format`](super::Format) holds. [`Error::InvalidArgument`] names
    /// a tensor that is missing or has the wrong shape, type or values, or what is wrong with the config.
    pub fn from_checkpoint(tensors: &[Tensor<'_>], config: &str) -> Result<Quantized> {
        let (mut tried, mut errors, mut best) = (Vec::new(), Vec::new(), None::<(String, Quantized)>);
        let mut schemes = config::schemes(config)?;
        // A layer with an input scale fits a dynamic scheme too, but belongs to the static one.
        schemes.sort_by_key(|(_, scheme)| !scheme.as_ref().is_ok_and(Scheme::is_static));
        for (name, scheme) in schemes {
            if scheme.as_ref().is_ok_and(|scheme| tried.contains(scheme)) {
                continue;
            }
            tried.extend(scheme.as_ref().ok());
            match (scheme.and_then(|scheme| read(Layer(tensors), scheme)), &best) {
                (Err(error), _) => errors.push((name, error)),
                (Ok(matrix), None) => best = Some((name, matrix)),
                (Ok(mut matrix), Some((first_name, first))) => {
                    if matches!(first.activations, Activations::Static(_)) {
                        matrix.activations = first.activations;
                    }
                    require!(
                        matrix == *first,
                        "the tensors fit both `{first_name}` and `{name}` of the config, which differ: pass a \
                         config with only this layer's scheme"
                    );
                }
            }
        }
        best.map(|(_, matrix)| matrix).ok_or_else(|| none_fits(errors))
    }
}

fn read(layer: Layer<'_>, Scheme { weights, inputs }: Scheme) -> Result<Quantized> {
    if layer.find("input_rotation")?.is_some() {
        return Err(scheme::unsupported("a layer that rotates its inputs by `input_rotation`"));
    }
    match weights {
        Weights::Scaled(format) => scaled::read(layer, format, inputs),
        Weights::GptOss => scaled::read_gpt_oss(layer),
        Weights::Gptq { groups, is_v1 } => int4::read_gptq(layer, groups, is_v1),
        Weights::Awq { groups, dialect } => int4::read_awq(layer, groups, dialect),
        Weights::CompressedInt4 { groups, symmetric } => int4::read_compressed(layer, groups, symmetric),
    }
}

fn none_fits(mut errors: Vec<(String, Error)>) -> Error {
    if errors.len() == 1 {
        return errors.remove(0).1;
    }
    let reasons: String = errors.iter().map(|(name, error)| format!("; as `{name}`, {error}")).collect();
    let is_unsupported = errors.iter().any(|(_, error)| matches!(error, Error::Unsupported(_)));
    let kind = if is_unsupported { Error::Unsupported } else { Error::InvalidArgument };
    kind(format!("the config has no scheme for weights that fits the tensors{reasons}"))
}
