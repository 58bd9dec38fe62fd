//! aiter's tuned and untuned lists. Each row is x (MxK) times the transpose of a weight (NxK), all row-major.
//!
//! A list's family says its types and scales, and is often only in the name of its file or of its kernels.

use csv::StringRecord;

use super::columns::Column;
use super::fields::Fields;
use super::number::whole;
use super::reading::{Reading, Setting, Translation};
use super::table::Table;
use super::words::{self, keyword};
use super::{Precision, Shape, layer, output_type};
use crate::DType;
use crate::gemm::{Bias, Problem, Scale};
use crate::quantized::Format;

/// Columns that only aiter has.
const MARKS: [&str; 6] = ["cunum", "kernelid", "libtype", "solidx", "scaleab", "bpreshuffle"];

/// They describe aiter's kernel and its run. Its `splitK` is a setting of that kernel, and not always a count.
const HARMLESS: &str = "gfx cunum libtype kernelid solidx splitk us soltimes tflops bw errratio";

/// The words that name a family with block scales, and our format or what we lack. The first that matches counts.
const BLOCK_SCALED: [(&[&str], Result<Format, &str>); 6] = [
    (&["a4w6", "a6w4", "a6w6", "mxfp6"], Err("MXFP6")),
    (&["a8w4", "a16w4"], Err("MXFP4 by wider activations")),
    (&["a4w4", "f4gemm", "mxfp4"], Ok(Format::Mxfp4)),
    (&["mxfp8"], Ok(Format::Mxfp8)),
    (&["mxscale"], Err("fp8 with MX scales")),
    (&["blockscale"], Ok(Format::Fp8Block)),
];

pub fn is_header(header: &StringRecord, file_name: &str) -> bool {
    use Column::*;
    let is_shared = |title| match Column::titled(title) {
        None | Some(M | N | K | Batch | Dtype | DtypeOfC | Bias) => true,
        Some(_) => title.eq_ignore_ascii_case("splitK"),
    };
    let name = file_name.to_lowercase();
    let has_family = ["a8w8", "a4w4", "bf16"].iter().any(|family| name.contains(family));
    let is_named_so =
        name.contains("untuned_gemm") || name.contains("asm_a8w8") || has_family && name.contains("tuned_");
    let has = |marks: &[&str]| header.iter().any(|title| marks.contains(&keyword(title).as_str()));
    // Our own reader would pass over the type, however the other columns are spelt.
    has(&["qdtypew"]) || header.iter().all(is_shared) && (is_named_so || has(&MARKS))
}

pub fn is_of_experts(text: &str) -> bool {
    text.lines().next().is_some_and(|header| header.contains("inter_dim") && header.contains("topk"))
}

pub fn read(table: Table<'_>, file_name: &str, reading: &mut Reading) -> Result<(), String> {
    let header = table.header.clone();
    table.rows(reading, |reading, line, row| {
        reading.translate(line, translate(header.iter().zip(row).collect(), file_name, reading.setting))
    })
}

fn translate(mut fields: Fields<'_>, file_name: &str, setting: Setting) -> Translation {
    let family = format!("{file_name} {}", fields.text(&["kernelname"]).unwrap_or_default()).to_lowercase();
    let is = |words: &[&str]| words.iter().any(|word| family.contains(word));
    let mut differences = Vec::new();
    let in_blocks = BLOCK_SCALED.iter().find(|(words, _)| is(words)).map(|&(_, format)| format.map(Precision::Coded));
    let not_read = |what| format!("a list of {what} is not read; to run its sizes in another type, pass --dtype");
    let own_format = in_blocks.filter(|_| setting.precision.is_none()).transpose().map_err(not_read)?;

    let weights = fields.take(&["qdtypew"], str::parse)?;
    let has_channel_scales = own_format.is_none() && (weights.is_some() || is(&["a8w8"]) && in_blocks.is_none());
    let of_family = match () {
        () if is(&["a8w8"]) && is(&["bpreshuffle"]) => Some(Precision::Fp8),
        () if is(&["a8w8"]) => Some(Precision::Named(DType::I8)),
        () => is(&["bf16"]).then_some(Precision::Named(DType::Bf16)),
    };
    let named = weights.or(fields.take(&["dtype"], str::parse)?);
    let precision = own_format.or(named).or(setting.precision).or(of_family).unwrap_or_else(|| {
        differences.push("it names no type, so fp16 is taken; --dtype gives another".into());
        Precision::Named(DType::F16)
    });
    if in_blocks.is_some() && !matches!(precision, Precision::Coded(_)) {
        differences.push("its block scales are left out".into());
    }
    let is_narrow = precision.on(setting.target).size() == 1;
    let result = fields.take(&["outdtype"], output_type)?.or(is_narrow.then_some(DType::Bf16));
    let scale = fields.is_on(&["scaleab"])?.then_some(Scale::PER_TENSOR);
    let scale = (has_channel_scales && is_narrow).then_some(Scale::PER_CHANNEL).or(scale);
    if fields.is_on(&["bpreshuffle"])? || is(&["bpreshuffle"]) {
        differences.push("aiter's weights are shuffled beforehand, and ours are not".into());
    }

    let [m, n, k] = ["m", "n", "k"].map(|size| fields.take(&[size], whole)?.ok_or(format!("it has no {size}")));
    let batch = fields.take(&["b", "batch", "batches", "batchcount", "batchsize"], whole)?.unwrap_or(1);
    if batch > 1 && scale.is_some() {
        differences.push("the batch shares its scales here".into());
    }
    let problem = Problem::with_types(words::types(setting.target, precision, None, result), m?, n?, k?)
        .batch(batch)
        .b(words::USUAL_LAYOUTS[1])
        .bias(fields.is_on(&["bias"])?.then_some(Bias::PerColumn))
        .scale_a(scale)
        .scale_b(scale);
    differences.extend(fields.unread(HARMLESS));
    let shape = Shape::unnamed(precision, problem);
    layer::check(&shape).map(|()| (shape, differences))
}
