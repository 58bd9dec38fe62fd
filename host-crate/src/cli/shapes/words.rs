//! Layouts, types and operations, as flags and shapes files spell them.

use std::str::FromStr;

use crate::gemm::{Activation, ArrayProduct, Bias, Description, Layout, Problem, Scale};
use crate::quantized::Format;
use crate::{DType, Target};

/// Those of A, B and C where none is given, as in Composable Kernel.
pub const USUAL_LAYOUTS: [Layout; 3] = [Layout::ROW_MAJOR, Layout::COLUMN_MAJOR, Layout::ROW_MAJOR];

pub fn layout(text: &str) -> Result<Layout, String> {
    match keyword(text).trim_end_matches("major") {
        "r" | "row" => Ok(Layout::ROW_MAJOR),
        "c" | "col" | "column" => Ok(Layout::COLUMN_MAJOR),
        _ => Err("expected R (row-major) or C (column-major)".into()),
    }
}

pub fn letter(layout: Layout) -> char {
    if layout.column_major { 'C' } else { 'R' }
}

/// `layout` with whichever of the two strides are given.
pub fn strided(layout: Layout, leading: Option<usize>, batch: Option<usize>) -> Layout {
    let layout = leading.map_or(layout, |stride| layout.stride(stride));
    batch.map_or(layout, |stride| layout.batch_stride(stride))
}

/// The types of A, B and C on `target`, of which the last two follow from the first unless they are given.
pub fn types(target: Target, a: Precision, b: Option<Precision>, c: Option<DType>) -> [DType; 3] {
    let c = c.or(a.is_format().then_some(DType::Bf16));
    let [a, b] = [a, b.unwrap_or(a)].map(|precision| precision.on(target));
    [a, b, c.unwrap_or(ArrayProduct::usual_output(a))]
}

/// An input type. `fp8` and `bf8` are whichever family the chip has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    Fp8,
    Bf8,
    Named(DType),
    /// These two are formats: a scale for each channel of A and of B, a prepared B, and a bf16 result.
    Fp8Channel,
    Int8Channel,
    /// A format that only a quantised layer has.
    Coded(Format),
}

impl Precision {
    fn is_format(self) -> bool {
        self.format().is_some()
    }

    pub fn format(self) -> Option<Format> {
        match self {
            Precision::Fp8Channel => Some(Format::Fp8Channel),
            Precision::Int8Channel => Some(Format::Int8Channel),
            Precision::Coded(format) => Some(format),
            _ => None,
        }
    }

    /// `problem` with the rest of the format.
    pub fn complete(self, problem: Problem) -> Problem {
        if !matches!(self, Precision::Fp8Channel | Precision::Int8Channel) {
            return problem;
        }
        let [a, b] = [problem.unchecked.scale_a, problem.unchecked.scale_b].map(|it| it.unwrap_or(Scale::PER_CHANNEL));
        problem.scale_a(a).scale_b(b).prepared_b(true)
    }

    /// As a shapes file spells it, where it may be a format.
    pub fn or_format(text: &str) -> Result<Precision, String> {
        match Format::all().iter().find(|format| keyword(format.name()) == keyword(text)) {
            Some(Format::Fp8Channel) => Ok(Precision::Fp8Channel),
            Some(Format::Int8Channel) => Ok(Precision::Int8Channel),
            Some(&format) => Ok(Precision::Coded(format)),
            None => text.parse().map_err(|why| format!("{why}; or a format: {}", format_names())),
        }
    }

    /// A format's is that of the plain product that it is compared with.
    pub fn on(self, target: Target) -> DType {
        match (self, target.uses_fnuz()) {
            (Precision::Named(dtype), _) => dtype,
            (Precision::Int8Channel, _) => DType::I8,
            (Precision::Fp8 | Precision::Fp8Channel | Precision::Coded(Format::Fp8Block), true) => DType::E4m3Fnuz,
            (Precision::Fp8 | Precision::Fp8Channel | Precision::Coded(Format::Fp8Block), false) => DType::E4m3,
            (Precision::Coded(_), _) => DType::Bf16,
            (Precision::Bf8, true) => DType::E5m2Fnuz,
            (Precision::Bf8, false) => DType::E5m2,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Precision::Fp8 => "fp8",
            Precision::Bf8 => "bf8",
            Precision::Fp8Channel => "fp8_channel",
            Precision::Int8Channel => "int8_channel",
            Precision::Coded(format) => format.name(),
            Precision::Named(dtype) => type_name(dtype),
        }
    }
}

impl FromStr for Precision {
    type Err = String;

    fn from_str(text: &str) -> Result<Precision, String> {
        match (keyword(text).as_str(), named_type(text)) {
            ("fp8" | "f8", _) => Ok(Precision::Fp8),
            ("bf8", _) => Ok(Precision::Bf8),
            (_, Some(dtype)) if dtype.facts().product.is_some() => Ok(Precision::Named(dtype)),
            _ => {
                let names: Vec<_> = operands().map(|[input, _]| type_name(input)).collect();
                Err(format!("expected {}, fp8 or bf8", names.join(", ")))
            }
        }
    }
}

pub fn output_type(text: &str) -> Result<DType, String> {
    let unknown = || "expected fp16, bf16, fp32, fp64, int32, e4m3, e5m2, e4m3fnuz or e5m2fnuz".into();
    named_type(text).filter(|&dtype| dtype != DType::I8).ok_or_else(unknown)
}

/// A type as flags and shapes files spell it.
pub fn type_name(dtype: DType) -> &'static str {
    dtype.facts().flag
}

/// Each type that can be multiplied, with its usual result.
fn operands() -> impl Iterator<Item = [DType; 2]> {
    DType::ALL.iter().filter_map(|&dtype| Some([dtype, dtype.facts().product?.result]))
}

/// A type that a product reads or writes, in the spellings of Composable Kernel, NumPy, PyTorch and Rust.
fn named_type(text: &str) -> Option<DType> {
    let bare = |text| {
        keyword(text).trim_start_matches("torch").trim_start_matches("float8").trim_start_matches("fp8").to_owned()
    };
    match bare(text).as_str() {
        "half" => Some(DType::F16),
        "float" => Some(DType::F32),
        "double" => Some(DType::F64),
        word => operands().flatten().find(|it| [it.name(), it.facts().flag, &bare(it.facts().python)].contains(&word)),
    }
}

/// A truth value, or a number that is true unless it is 0.
pub fn switch(text: &str) -> Result<bool, String> {
    match keyword(text).as_str() {
        "true" | "yes" => Ok(true),
        "false" | "no" | "none" => Ok(false),
        _ => super::number::real(text).map(|number| number != 0.0).map_err(|_| "expected true or false".into()),
    }
}

const BIASES: [(&str, Bias); 2] = [("column", Bias::PerColumn), ("row", Bias::PerRow)];
const SCALES: [(&str, Scale); 2] = [("tensor", Scale::PER_TENSOR), ("channel", Scale::PER_CHANNEL)];
const ACTIVATIONS: [(&str, Activation); 6] = [
    ("none", Activation::None),
    ("relu", Activation::Relu),
    ("gelu", Activation::Gelu),
    ("gelu-tanh", Activation::GeluTanh),
    ("silu", Activation::Silu),
    ("swish", Activation::Silu),
];

fn named<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let (word, names) = (keyword(text), choices.iter().map(|choice| choice.0));
    let found = choices.iter().find(|(name, _)| keyword(name) == word).map(|choice| choice.1);
    found.ok_or_else(|| format!("expected one of {}", names.collect::<Vec<_>>().join(", ")))
}

/// Also takes false for none, and true for the first choice.
fn optional<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<Option<T>, String> {
    switch(text).map_or_else(|_| named(text, choices).map(Some), |on| Ok(on.then_some(choices[0].1)))
}

pub fn bias(text: &str) -> Result<Option<Bias>, String> {
    optional(text, &BIASES)
}

pub fn scale(text: &str) -> Result<Option<Scale>, String> {
    optional(text, &SCALES)
}

pub fn activation(text: &str) -> Result<Activation, String> {
    named(text, &ACTIVATIONS)
}

/// What a problem does besides its product, under the names and in the words of a shapes file's columns.
#[derive(Clone, Copy, serde::Serialize)]
pub struct Operations {
    alpha: f32,
    beta: f32,
    bias: Option<&'static str>,
    scale_a: Option<&'static str>,
    scale_b: Option<&'static str>,
    activation: Option<&'static str>,
    #[serde(skip)]
    pub batch_invariant: bool,
}

impl Default for Operations {
    fn default() -> Operations {
        let [bias, scale_a, scale_b, activation] = [None; 4];
        Operations { alpha: 1.0, beta: 0.0, bias, scale_a, scale_b, activation, batch_invariant: false }
    }
}

impl Operations {
    pub fn of(problem: &Description) -> Operations {
        let scale = |scale| SCALES.iter().find(|known| Some(known.1) == scale).map(|known| known.0);
        Operations {
            alpha: problem.alpha,
            beta: problem.beta,
            bias: BIASES.iter().find(|known| Some(known.1.strides()) == problem.bias).map(|known| known.0),
            scale_a: scale(problem.scale_a),
            scale_b: scale(problem.scale_b),
            activation: ACTIVATIONS[1..].iter().find(|known| known.1 == problem.activation).map(|known| known.0),
            batch_invariant: problem.batch_invariant,
        }
    }

    /// For a table. It is empty for a bare product.
    pub fn summary(&self) -> String {
        let parts = [
            (self.alpha != 1.0).then_some("alpha"),
            self.scale_a.or(self.scale_b).map(|_| "scales"),
            self.bias.map(|_| "bias"),
            (self.beta != 0.0).then_some("beta"),
            self.activation,
            self.batch_invariant.then_some("invariant"),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join("+")
    }
}

pub fn format_names() -> String {
    Format::all().iter().map(|format| format.name()).collect::<Vec<_>>().join(", ")
}

/// Letters and digits alone, in lower case.
pub(super) fn keyword(text: &str) -> String {
    text.chars().filter(|c| c.is_alphanumeric()).map(|c| c.to_ascii_lowercase()).collect()
}
