//! A call of rocBLAS or hipBLASLt, by the names that their logs share. Its matrices are column-major, so the
//! transposes `N, T` are our layouts C, R and C.

use crate::DType;
use crate::cli::shapes::fields::Fields;
use crate::cli::shapes::number::{real, whole};
use crate::cli::shapes::reading::{Setting, Translation};
use crate::cli::shapes::words::{self, keyword};
use crate::cli::shapes::{Precision, Shape, type_name};
use crate::gemm::{Activation, Bias, Layout, Problem, Scale};

pub const FUNCTION: &[&str] = &["function", "rocblasfunction", "f"];
pub const SIZES: [&[&str]; 3] = [&["m", "sizem"], &["n", "sizen"], &["k", "sizek"]];
pub const TRANSPOSES: [&[&str]; 2] = [&["transa", "transposea"], &["transb", "transposeb"]];
/// The type of all operands.
pub const PRECISION: &[&str] = &["precision", "r", "dtype", "type", "datatype", "prec"];

/// Switches that make the call something that a shapes file cannot state.
const LACKING: [(&str, &str); 7] = [
    ("groupedgemm", "grouped GEMM (grouped_gemm)"),
    ("gradient", "gradient epilogue"),
    ("usee", "auxiliary output (use_e)"),
    ("scalealphavector", "vector for alpha (scaleAlpha_vector)"),
    ("amaxd", "largest magnitude as an output (amaxD)"),
    ("amaxscalea", "scale from the largest magnitude (amaxScaleA)"),
    ("amaxscaleb", "scale from the largest magnitude (amaxScaleB)"),
];

/// Switches without which the call is nearly the same work.
const LEFT_OUT: [(&str, &str); 5] = [
    ("scalec", "the scale of C is left out"),
    ("scaled", "the scale of D is left out"),
    ("swizzlea", "A is not swizzled here"),
    ("swizzleb", "B is not swizzled here"),
    ("biasstride", "the batch shares its bias here"),
];

/// How the library's own kernel was chosen, run or timed.
const HARMLESS: &str = "activationarg* algo* anystride apimethod atol atomics* auxtype avg* biassource callcount \
    cequald colditers cpu* device flags flush* hipblaslt* hotiters i init* iters j kernelname lde log* lowest* median* \
    norm* outofplace printkernelinfo requestedsolution* rocblas* rotating* rtol scaletype skipslow* solution* stridee \
    us usegputimer v verify wgm workspace* z";

/// `usual` is the type where neither the call nor the user names one.
pub fn translate(mut fields: Fields<'_>, setting: Setting, usual: DType) -> Translation {
    let mut differences = Vec::new();
    let batching = function(&mut fields)?;
    for (switch, feature) in LACKING {
        if fields.is_on(&[switch])? {
            return Err(format!("wavetile replays no {feature}"));
        }
    }
    let (precision, types) = types(&mut fields, setting, usual, &mut differences)?;
    if fields.is_on(&["alphai"])? || fields.is_on(&["betai"])? {
        return Err(NO_COMPLEX.into());
    }
    for (switch, difference) in LEFT_OUT {
        differences.extend(fields.is_on(&[switch])?.then(|| difference.into()));
    }

    let [m, n, k] = SIZES.map(|size| fields.take(size, whole)?.ok_or(format!("it has no {}", size[0])));
    let (m, n, k) = (m?, n?, k?);
    let batch = fields.take(&["batchcount", "batch", "batches", "batchsize", "b"], whole)?;
    let batch = batch.filter(|_| batching != Batching::None).unwrap_or(1);
    let by_pointers = fields.is_on(&["batchmode"])? || batching == Batching::Pointers;
    if by_pointers && batch > 1 {
        differences.push("its batch is an array of pointers, and here the matrices follow each other".into());
    }
    let [a, b, mut c] = layouts(&mut fields, [m, n, k], batch > 1 && !by_pointers, &mut differences)?;
    let result = Problem::<f32>::new(m, n, 0).batch(batch);
    if result.c(c).describe().is_err() && c.batch.take().is_some() {
        differences.push("the matrices of C would overlap, so they follow each other, as in the bench programs".into());
    }

    let has_bias = fields.is_on(&["biasvector", "bias"])?;
    let bias_type = fields.text(&["biastype"]).and_then(|name| element(name).ok()).map(|it| it.on(setting.target));
    if let Some(bias_type) = bias_type.filter(|&bias_type| has_bias && bias_type != types[2]) {
        differences.push(format!("its bias is {}, and here has the result's type", type_name(bias_type)));
    }
    let problem = Problem::with_types(types, m, n, k)
        .batch(batch)
        .a(a)
        .b(b)
        .c(c)
        .alpha(fields.take(&["alpha"], real)?.unwrap_or(1.0))
        .beta(fields.take(&["beta"], real)?.unwrap_or(0.0))
        .bias(has_bias.then_some(Bias::PerRow))
        .scale_a(fields.take(&["scalea"], scale)?.flatten())
        .scale_b(fields.take(&["scaleb"], scale)?.flatten())
        .activation(fields.take(&["activationtype", "activation"], activation)?.unwrap_or(Activation::None));
    let [name, phase] = ["name", "phase"].map(|label| fields.text(&[label]).unwrap_or_default().into());
    differences.extend(fields.unread(HARMLESS));
    Ok((Shape { name, phase, ..Shape::unnamed(precision, problem) }, differences))
}

#[derive(PartialEq)]
enum Batching {
    None,
    Strided,
    Pointers,
}

/// Also takes the type from a name such as `rocblas_hgemm`.
fn function(fields: &mut Fields<'_>) -> Result<Batching, String> {
    let Some(whole_name) = fields.text(FUNCTION) else { return Ok(Batching::Strided) };
    let name = whole_name.to_lowercase();
    let name = name.trim_start_matches("rocblas_").trim_end_matches("_64");
    let (letter, form) =
        if name == "matmul" { ("", "_strided_batched") } else { name.split_once("gemm").unwrap_or((name, name)) };
    let batching = match form.trim_end_matches("_ex3").trim_end_matches("_ex") {
        "" => Batching::None,
        "_batched" => Batching::Pointers,
        "_strided_batched" => Batching::Strided,
        _ => return Err(format!("{whole_name} is not a GEMM")),
    };
    if !letter.is_empty() {
        let precision = element(letter).map_err(|why| format!("{whole_name}: {why}"))?;
        fields.set([("precision", precision.name())]);
    }
    Ok(batching)
}

/// A's type as it is named, and those of A, B and the result.
fn types(
    fields: &mut Fields<'_>,
    setting: Setting,
    usual: DType,
    differences: &mut Vec<String>,
) -> Result<(Precision, [DType; 3]), String> {
    let names = [PRECISION, &["atype", "adtype"], &["btype", "bdtype"], &["ctype", "cdtype", "outdtype"], &["d_type"]];
    let [all, a, b, c, d] = names.map(|name| fields.take(name, element));
    let (all, a, b, c, d) = (all?, a?, b?, c?, d?);
    let a = a.or(all).or(setting.precision).unwrap_or_else(|| {
        let taken = d.or(c).unwrap_or(Precision::Named(usual));
        differences
            .push(format!("it does not name its inputs' type, so {} is taken; --dtype gives another", taken.name()));
        taken
    });
    if c.zip(d).is_some_and(|(c, d)| c != d) {
        differences.push("C and D differ in type, and here they are one matrix, like D".into());
    }
    for name in ["computetype", "compositecomputetype", "computeinputtypea", "computeinputtypeb"] {
        let is_ours = |given: &&str| {
            matches!(&*keyword(given), "f32r" | "cf32r" | "f32" | "s" | "i32r" | "ci32r" | "i" | "invalid")
                || a == Precision::Named(DType::F64) && matches!(&*keyword(given), "f64r" | "cf64r" | "f64" | "d")
        };
        let given = fields.text(&[name]).filter(|given| !is_ours(given));
        differences
            .extend(given.map(|given| format!("it computes in {given}, and wavetile sums whole inputs in 32 bits")));
    }
    let result = d.or(c).or(all.filter(|all| all.on(setting.target).size() > 1));
    Ok((a, words::types(setting.target, a, b.or(all), result.map(|result| result.on(setting.target)))))
}

const NO_COMPLEX: &str = "wavetile has no complex numbers";

/// `f8_r` is FNUZ in the libraries for gfx942 and OCP in those for gfx950, as our `fp8` is.
fn element(name: &str) -> Result<Precision, String> {
    let word = keyword(name);
    Ok(Precision::Named(match word.strip_suffix('r').unwrap_or(&word) {
        "h" => DType::F16,
        "s" => DType::F32,
        "i" | "i32" | "int32" => DType::I32,
        "f8fnuz" => DType::E4m3Fnuz,
        "bf8fnuz" => DType::E5m2Fnuz,
        "d" | "f64" | "double" => DType::F64,
        word if word == "z" || word.ends_with('c') || word.contains("complex") => return Err(NO_COMPLEX.into()),
        word => return word.parse().map_err(|_| "wavetile has no such type".into()),
    }))
}

pub fn is_transposed(letter: &str) -> Result<bool, String> {
    match keyword(letter).as_str() {
        "n" => Ok(false),
        // To conjugate a real matrix changes nothing.
        "t" | "c" => Ok(true),
        _ => words::switch(letter).map_err(|_| "expected N, T or C".into()),
    }
}

/// Like both bench programs, it lengthens a leading stride that is too short.
fn layouts(
    fields: &mut Fields<'_>,
    [m, n, k]: [usize; 3],
    is_strided: bool,
    differences: &mut Vec<String>,
) -> Result<[Layout; 3], String> {
    let [a, b] = TRANSPOSES.map(|names| fields.take(names, is_transposed).map(Option::unwrap_or_default));
    let mut strides = |operand: char| {
        let leading = fields.take(&[&format!("ld{operand}")], whole)?;
        let batch = fields.take(&[&format!("stride{operand}"), &format!("batchstride{operand}")], whole)?;
        Ok::<_, String>([leading, batch.filter(|_| is_strided)])
    };
    let [of_a, of_b, of_c, of_d] = [strides('a')?, strides('b')?, strides('c')?, strides('d')?];
    if of_c.iter().zip(of_d).any(|(c, d)| c.zip(d).is_some_and(|(c, d)| c != d)) {
        differences.push("C and D differ in their strides, and here they are one matrix, like D".into());
    }
    let of_result = [0, 1].map(|axis| of_d[axis].or(of_c[axis]));
    Ok([('A', a?, m, k, of_a), ('B', b?, k, n, of_b), ('C', false, m, n, of_result)].map(
        |(operand, transposed, rows, cols, [leading, batch])| {
            let (layout, length) = if transposed { (Layout::ROW_MAJOR, cols) } else { (Layout::COLUMN_MAJOR, rows) };
            if leading.is_some_and(|leading| (1..length).contains(&leading)) {
                differences.push(format!("{operand}'s leading stride is too short, so it is packed"));
            }
            words::strided(layout, leading.map(|leading| leading.max(length)), batch)
        },
    ))
}

/// Older logs have letters, and newer ones numbers.
fn scale(mode: &str) -> Result<Option<Scale>, String> {
    match (keyword(mode).as_str(), whole(mode)) {
        ("none" | "false", _) | (_, Ok(0)) => Ok(None),
        ("s" | "scalar" | "true" | "f32r", _) | (_, Ok(1)) => Ok(Some(Scale::PER_TENSOR)),
        ("v" | "vector", _) | (_, Ok(2)) => Ok(Some(Scale::PER_CHANNEL)),
        _ => Err("a log's block scales are not read".into()),
    }
}

/// The libraries' GELU is the approximation by tanh.
fn activation(name: &str) -> Result<Activation, String> {
    match words::activation(name) {
        Ok(Activation::Gelu) => Ok(Activation::GeluTanh),
        known => known.map_err(|_| "wavetile has no such activation".into()),
    }
}
