//! The readers of fp8, int8 and MX, whose checkpoints already have rows of codes.

use super::scheme::{Inputs, unsupported};
use super::tensor::{Layer, Tensor};
use crate::error::require;
use crate::quantized::fnuz::{MINUS_ZERO, is_ocp_nan, without_minus_zero};
use crate::quantized::matrix::{BLOCK, MX_GROUP};
use crate::quantized::{Activations, Format, Quantized};
use crate::{DType, Error, Result};

pub(super) fn read(layer: Layer<'_>, format: Format, inputs: Inputs) -> Result<Quantized> {
    for name in ["weight_zero_point", "input_zero_point"] {
        if layer.find(name)?.is_some_and(|zeros| zeros.bytes.iter().any(|&byte| byte != 0)) {
            return Err(unsupported(format!("asymmetric {format}, with a `{name}` that is not 0,")));
        }
    }
    let weight = layer.get(&["weight_packed", "weight"])?;
    let is_packed_int8 = format == Format::Int8Channel && weight.name == "weight_packed";
    let types: &[_] = match format {
        Format::Int8Channel if is_packed_int8 => &[DType::I32],
        Format::Int8Channel => &[DType::I8],
        Format::Mxfp4 => &[DType::U8],
        _ => &[DType::E4m3, DType::U8, DType::E4m3Fnuz],
    };
    let [n, width] = weight.of_type(types)?.sides()?;
    let shape = if is_packed_int8 { layer.unpacked_shape()? } else { [n, width.saturating_mul(8 / format.bits())] };
    let mut matrix = Quantized::unfilled(format, shape)?;
    matrix.codes = match format {
        Format::Int8Channel if is_packed_int8 => unpack_int8(weight, shape)?,
        Format::Int8Channel | Format::Mxfp4 => weight.bytes.to_vec(),
        _ => e4m3_codes(weight, width)?,
    };
    // Only now is N known to be true, and a tensor's one scale safe to repeat.
    read_scales(layer.get(&["weight_scale_inv", "weight_scale"])?, &mut matrix)?;
    let is_fnuz = weight.dtype == DType::E4m3Fnuz;
    if is_fnuz {
        halve_scales(&mut matrix)?;
    }
    let activations = match inputs {
        Inputs::Usual => return Ok(matrix),
        Inputs::Dynamic => Activations::Dynamic,
        Inputs::PowersOfTwo => Activations::PowersOfTwo,
        Inputs::Static => {
            let scale = layer.get(&["input_scale", "activation_scale"])?;
            require!(scale.is_scalar(), "`{}` has the shape {:?}, expected one element", scale.name, scale.shape);
            // It was chosen for the range of the weights' type.
            Activations::Static(scale.scales()?[0] * if is_fnuz { 0.5 } else { 1.0 })
        }
    };
    matrix.with_activations(activations)
}

/// One expert's matrix, whose tensors are named after it.
pub(super) fn read_gpt_oss(layer: Layer<'_>) -> Result<Quantized> {
    let stems: Vec<_> = layer.0.iter().filter_map(|tensor| tensor.name.strip_suffix("blocks")).collect();
    let stem = stems.first().ok_or_else(|| layer.lacks(&["*_blocks"]))?;
    require!(stems.len() == 1, "`{stem}blocks` and `{}blocks` are two matrices: pass the tensors of one", stems[1]);
    let blocks = layer.get(&[&format!("{stem}blocks")])?.of_type(&[DType::U8])?;
    let [n, groups, _] = blocks.sides()?;
    blocks.of_shape(&[n, groups, MX_GROUP / 2])?;
    let mut matrix = Quantized::unfilled(Format::Mxfp4, [n, groups.saturating_mul(MX_GROUP)])?;
    read_scales(layer.get(&[&format!("{stem}scales")])?, &mut matrix)?;
    Ok(Quantized { codes: blocks.bytes.to_vec(), ..matrix })
}

fn read_scales(scales: Tensor<'_>, matrix: &mut Quantized) -> Result<()> {
    let (n, groups) = (matrix.shape[0], matrix.groups);
    match matrix.format {
        Format::Mxfp4 | Format::Mxfp8 => {
            matrix.bytes = scales.of_type(&[DType::U8])?.of_shape(&[n, groups])?.bytes.to_vec();
        }
        Format::Fp8Block => matrix.scales = scales.of_shape(&[n.div_ceil(BLOCK), groups])?.scales()?,
        _ if scales.is_scalar() => matrix.scales = scales.scales()?.repeat(n),
        _ if scales.shape == [n] => matrix.scales = scales.scales()?,
        _ => matrix.scales = scales.of_shape(&[n, 1])?.scales()?,
    }
    Ok(())
}

/// compressed-tensors adds 128 to each code, and pads each row to whole words.
fn unpack_int8(packed: Tensor<'_>, [n, k]: [usize; 2]) -> Result<Vec<u8>> {
    let words = packed.words([n, k.div_ceil(4)])?;
    let mut codes = Vec::with_capacity(n * k);
    for row in words.chunks(k.div_ceil(4).max(1)) {
        codes.extend(row.as_flattened()[..k].iter().map(|byte| byte ^ 0x80));
    }
    Ok(codes)
}

fn e4m3_codes(weight: Tensor<'_>, k: usize) -> Result<Vec<u8>> {
    let is_fnuz = weight.dtype == DType::E4m3Fnuz;
    let is_bad = |byte| is_ocp_nan(byte) | (is_fnuz & (byte == MINUS_ZERO));
    // A search stops early, so it is not vectorised.
    if weight.bytes.iter().fold(false, |any, &byte| any | is_bad(byte)) {
        let at = weight.bytes.iter().take_while(|&&byte| !is_bad(byte)).count();
        let place = format!("in row {}, column {} of `{}`", at / k, at % k, weight.name);
        return Err(if is_fnuz && is_ocp_nan(weight.bytes[at]) {
            unsupported(format!("e4m3fnuz's ±240 {place}, whose byte is a NaN in OCP's e4m3,"))
        } else {
            Error::InvalidArgument(format!("there is a NaN {place}"))
        });
    }
    Ok(weight.bytes.iter().copied().map(without_minus_zero).collect())
}

/// As OCP's codes, FNUZ's bytes are worth double.
fn halve_scales(matrix: &mut Quantized) -> Result<()> {
    if matrix.bytes.contains(&0) || matrix.scales.iter().any(|&scale| scale / 2.0 * 2.0 != scale && !scale.is_nan()) {
        return Err(unsupported("e4m3fnuz with a scale too small to halve"));
    }
    matrix.scales.iter_mut().for_each(|scale| *scale /= 2.0);
    matrix.bytes.iter_mut().filter(|byte| **byte != 255).for_each(|byte| *byte -= 1);
    Ok(())
}
